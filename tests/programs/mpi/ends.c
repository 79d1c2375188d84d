/* Takes five steps around a ring, and then ends as its argument says. For a bad end, the last rank
 * dies while all others are in MPI_Sendrecv. Rank 0 prints the sum of the ranks' numbers. */
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static int rank, ranks;

static int step(int own) {
    int token = 0, sum = 0;
    MPI_Request request;
    MPI_Irecv(&token, 1, MPI_INT, (rank + ranks - 1) % ranks, 0, MPI_COMM_WORLD, &request);
    MPI_Send(&own, 1, MPI_INT, (rank + 1) % ranks, 0, MPI_COMM_WORLD);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Allreduce(&token, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    return sum;
}

static void die(const char *how) {
    int word = 0, answer;
    if (rank < ranks - 1)
        MPI_Sendrecv(&word, 1, MPI_INT, ranks - 1, 1, &answer, 1, MPI_INT, ranks - 1, 2,
                     MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    for (int other = 0; other < ranks - 1; other++)
        MPI_Recv(&word, 1, MPI_INT, other, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    if (!strcmp(how, "kill")) raise(SIGKILL);
    if (!strcmp(how, "segv")) raise(SIGSEGV);
    if (!strcmp(how, "abort")) MPI_Abort(MPI_COMM_WORLD, 23);
    if (!strcmp(how, "exit")) exit(3);
    puts("ready");
    fflush(stdout);
    sleep(300);
    exit(4);
}

static void have_children(void) {
    int status = -1;
    pid_t child = fork();
    if (child == 0) exit(7);
    if (waitpid(child, &status, 0) != child || WEXITSTATUS(status) != 7) exit(5);
    if (WEXITSTATUS(system("exit 9")) != 9 || wait(NULL) != -1) exit(6);
}

/* Says "ready", and goes on until there is a file called stop. */
static void linger(void) {
    if (rank == 0) puts("ready");
    fflush(stdout);
    while (step(access("stop", F_OK) == 0) == 0) usleep(50000);
}

int main(int argc, char **argv) {
    MPI_Comm family;
    int sum = 0;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    MPI_Comm_get_parent(&family);
    const char *how = argc > 1 ? argv[1] : "well";
    for (int count = 0; count < 5; count++) {
        sum = step(rank);
        if (!strcmp(how, "fork")) have_children();
    }
    if (!strcmp(how, "linger"))
        linger();
    else if (!strcmp(how, "spawn"))
        MPI_Comm_spawn("./child", MPI_ARGV_NULL, 2, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &family,
                       MPI_ERRCODES_IGNORE);
    else if (strcmp(how, "well") && strcmp(how, "fork"))
        die(how);
    if (family != MPI_COMM_NULL) MPI_Comm_disconnect(&family);
    if (rank == 0) printf("sum %d\n", sum);
    MPI_Finalize();
    return 0;
}
