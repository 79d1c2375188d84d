/* Troubles that take more than one node to see. The last rank is the odd one.
 *   late      It sleeps in each step, until the file `stop` is there.
 *   deadlock  The ranks all receive from the next one.
 *   long      Three steps of 2.5 s, each with a message at its start and one at its end. */
#include <mpi.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static int rank, ranks;

static void say_ready(void) {
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0) puts("ready");
    fflush(stdout);
}

static void long_step(void) {
    int next = (rank + 1) % ranks, previous = (rank + ranks - 1) % ranks, word = rank;
    MPI_Send(&rank, 1, MPI_INT, next, 1, MPI_COMM_WORLD);
    usleep(2500000);
    MPI_Recv(&word, 1, MPI_INT, previous, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Send(&rank, 1, MPI_INT, next, 1, MPI_COMM_WORLD);
    MPI_Recv(&word, 1, MPI_INT, previous, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Barrier(MPI_COMM_WORLD);
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    say_ready();
    int stops = 0;
    if (!strcmp(argv[1], "deadlock"))
        MPI_Recv(&stops, 1, MPI_INT, (rank + 1) % ranks, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    for (int step = 0; step < 3 && !strcmp(argv[1], "long"); step++) long_step();
    while (!strcmp(argv[1], "late") && !stops) {
        if (rank == ranks - 1) usleep(100000);
        int own = access("stop", F_OK) == 0;
        MPI_Allreduce(&own, &stops, 1, MPI_INT, MPI_MAX, MPI_COMM_WORLD);
    }
    return MPI_Finalize();
}
