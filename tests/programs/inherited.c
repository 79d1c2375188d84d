/* inherited change COMMAND…  changes all that a child inherits, and becomes the command.
 * inherited show FILE        writes what it has inherited into a file. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

static int change(char **command) {
    int ignored[] = {SIGPIPE, SIGCHLD, SIGHUP, SIGXFSZ, SIGRTMIN + 3};
    sigset_t blocked;
    cpu_set_t cores;
    for (size_t i = 0; i < sizeof ignored / sizeof *ignored; i++) signal(ignored[i], SIG_IGN);
    sigemptyset(&blocked);
    sigaddset(&blocked, SIGUSR2);
    sigaddset(&blocked, SIGCHLD);
    sigprocmask(SIG_BLOCK, &blocked, NULL);
    CPU_ZERO(&cores);
    CPU_SET(sched_getcpu(), &cores);
    sched_setaffinity(0, sizeof cores, &cores);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){100, 200});
    setpriority(PRIO_PROCESS, 0, 19);
    umask(027);
    dup2(2, 40);
    for (int stream = 0; stream <= 2; stream++) close(stream);
    return execvp(command[0], command);
}

static int show(const char *name) {
    char is_open[100], line[1024];
    cpu_set_t cores;
    for (int fd = 0; fd < 100; fd++) is_open[fd] = fcntl(fd, F_GETFD) >= 0;
    FILE *out = fopen(name, "w"), *status = fopen("/proc/self/status", "r"), *limits = fopen("/proc/self/limits", "r");
    for (int fd = 0; fd < 100; fd++)
        if (is_open[fd]) fprintf(out, "descriptor %d\n", fd);
    while (fgets(line, sizeof line, status))
        if (!strncmp(line, "SigIgn", 6) || !strncmp(line, "SigBlk", 6) || !strncmp(line, "Umask", 5)) fputs(line, out);
    while (fgets(line, sizeof line, limits)) fputs(line, out);
    sched_getaffinity(0, sizeof cores, &cores);
    fprintf(out, "priority %d, %d cores, group %d\n", getpriority(PRIO_PROCESS, 0), CPU_COUNT(&cores), getpgrp());
    return fclose(out);
}

int main(int argc, char **argv) {
    if (argc < 3) return 2;
    return strcmp(argv[1], "show") ? change(argv + 2) : show(argv[2]);
}
