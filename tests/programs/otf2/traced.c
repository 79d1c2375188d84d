/* For EZTrace, on four ranks. Each step has messages in a ring, within a half of the ranks and between
 * second threads, and rank 2 comes late to its end. */
#include <mpi.h>
#include <pthread.h>
#include <unistd.h>

enum { STEPS = 10, LATE_RANK = 2, RING = 1, HALF = 2, THREADS = 3, MIXED = 4 };

static int rank, out[16], in[16];

static void *talk_to_neighbour(void *unused) {
    if (rank % 2) MPI_Recv(in, 16, MPI_INT, rank - 1, THREADS, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    else MPI_Send(out, 3, MPI_INT, rank + 1, THREADS, MPI_COMM_WORLD);
    return unused;
}

int main(int argc, char **argv) {
    int provided;
    MPI_Comm half;
    MPI_Request request;
    MPI_Status status;
    pthread_t thread;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_SERIALIZED, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    /* The higher rank of the world is rank 0 of its half. */
    MPI_Comm_split(MPI_COMM_WORLD, rank % 2, -rank, &half);
    int left = (rank + 3) % 4, right = (rank + 1) % 4;

    for (int step = 0; step < STEPS; step++) {
        MPI_Isend(out, 1 + step, MPI_INT, right, RING, MPI_COMM_WORLD, &request);
        MPI_Recv(in, 16, MPI_INT, MPI_ANY_SOURCE, RING, MPI_COMM_WORLD, &status);
        MPI_Wait(&request, &status);

        if (rank >= 2) MPI_Send(out, 2, MPI_INT, 1, HALF, half);
        else MPI_Recv(in, 16, MPI_INT, 0, HALF, half, &status);
        MPI_Barrier(half);

        pthread_create(&thread, NULL, talk_to_neighbour, NULL);
        pthread_join(thread, NULL);

        /* EZTrace does not record which message the first receive takes, so that of the second is unknown too. */
        MPI_Irecv(in, 8, MPI_INT, left, MIXED, MPI_COMM_WORLD, &request);
        MPI_Send(out, 4, MPI_INT, right, MIXED, MPI_COMM_WORLD);
        MPI_Send(out, 5, MPI_INT, right, MIXED, MPI_COMM_WORLD);
        MPI_Recv(in + 8, 8, MPI_INT, left, MIXED, MPI_COMM_WORLD, &status);
        MPI_Wait(&request, &status);

        MPI_Send(out, 1, MPI_INT, MPI_PROC_NULL, RING, MPI_COMM_WORLD);
        MPI_Bcast(out, 6, MPI_INT, 1, MPI_COMM_WORLD);
        usleep(rank == LATE_RANK ? 200000 : 1000);
        MPI_Allreduce(out, in, 2, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    }
    MPI_Finalize();
    return 0;
}
