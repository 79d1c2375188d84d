/* Makes one child and waits for all of its children, as the first process of a container does.
 * With an argument it makes itself a subreaper first. The alarm turns a hang into a failure. */
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

int main(int argc, char **argv) {
    int reaped = 0;
    if (argc > 1 ? prctl(PR_SET_CHILD_SUBREAPER, 1) != 0 : getpid() != 1) return 2;
    MPI_Init(&argc, &argv);
    MPI_Barrier(MPI_COMM_WORLD);
    signal(SIGALRM, _exit);
    alarm(120);
    if (fork() == 0) _exit(0);
    while (wait(NULL) > 0) reaped++;
    printf("reaped %d\n", reaped);
    MPI_Finalize();
    return 0;
}
