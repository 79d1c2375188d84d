/* Stands in for a runtime that traces itself: writes recorded traces to where its variables say.
 *
 *     replay FLOOD_MIB FILE...
 *
 * Each FILE is a rank. With FLOOD_MIB above 0, the ranks then wait for standard input to close, and
 * write their last line until that much has gone out. MARK is the text that the real runtime holds. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

extern char **environ;
const char mark[] = MARK;

static FILE *open_trace(int rank) {
    const char *pattern = getenv("GASNET_TRACEFILE");
    /* Put together here, so that the name marks only the builds that are meant to have it. */
    char name[32] = "MPICH_DBG_";
    strcat(name, "FILENAME");
    int is_mpich = !pattern && (pattern = getenv(name));
    if (!pattern) exit(0);
    char path[1024] = "", *end = path;
    for (; *pattern; pattern++) {
        if (*pattern != '%') *end++ = *pattern;
        else end += sprintf(end, "%d", is_mpich && *++pattern == 'p' ? getpid() : rank);
    }
    return fopen(path, "w");
}

static int replay(int rank, const char *recording, long flood) {
    FILE *in = fopen(recording, "r"), *out = open_trace(rank);
    static char line[1 << 14];
    struct stat status;
    while (fgets(line, sizeof line, in))
        if (fputs(line, out) < 0 || fflush(out)) return 1;
    while (flood && getchar() != EOF) {}
    for (long done = 0; done < flood; done += strlen(line))
        if (fputs(line, out) < 0) return 1;
    if (fflush(out)) return 1;
    /* A file's room is given back a little later. */
    for (int tries = 0; !fstat(fileno(out), &status) && status.st_blocks * 512 > 4 << 20; tries++)
        if (tries == 6000 || usleep(10000)) return 1;
    printf("%s\n", S_ISFIFO(status.st_mode) ? "pipe" : "file");
    return 0;
}

int main(int argc, char **argv) {
    int status, failed = 0;
    for (char **entry = environ; *entry; entry++)
        if (!strncmp(*entry, "GASNET_", 7) || !strncmp(*entry, "MPICH_", 6)) puts(*entry);
    fflush(stdout);
    for (int rank = 0; rank < argc - 2; rank++)
        if (fork() == 0) return replay(rank, argv[rank + 2], atol(argv[1]) << 20);
    while (wait(&status) > 0) failed |= status;
    puts(failed ? "failed" : "done");
    return failed ? 1 : 7;
}
