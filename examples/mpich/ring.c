/* Passes a token round the ranks and sums it up, three times. */
#include <mpi.h>

int main(int argc, char **argv) {
    int rank, size;
    double token[4] = {0}, sum;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    int next = (rank + 1) % size, previous = (rank + size - 1) % size;
    for (int round = 0; round < 3; round++) {
        if (rank == 0) MPI_Send(token, 4, MPI_DOUBLE, next, round, MPI_COMM_WORLD);
        MPI_Recv(token, 4, MPI_DOUBLE, previous, round, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        if (rank != 0) MPI_Send(token, 4, MPI_DOUBLE, next, round, MPI_COMM_WORLD);
        MPI_Allreduce(token, &sum, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    }
    return MPI_Finalize();
}
