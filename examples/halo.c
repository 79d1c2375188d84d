/* A halo exchange in which rank 2 has three times the others' cells.
 *
 *   mpicc -g -O2 examples/halo.c -o halo
 *   rankspan run -- mpiexec -n 4 ./halo [STEPS]
 */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

enum { CELLS = 200000, HALO = 512, SWEEPS = 10, SLOW_RANK = 2 };

static double relax(double *cells, int count) {
    double residual = 0;
    for (int sweep = 0; sweep < SWEEPS; sweep++)
        for (int i = HALO; i < count - HALO; i++) {
            double change = (cells[i - 1] + cells[i + 1]) / 2 - cells[i];
            cells[i] += change;
            residual += change * change;
        }
    return residual;
}

static void exchange(double *cells, int count, int left, int right) {
    MPI_Request requests[4];
    MPI_Status statuses[4];
    MPI_Irecv(cells, HALO, MPI_DOUBLE, left, 0, MPI_COMM_WORLD, &requests[0]);
    MPI_Irecv(cells + count - HALO, HALO, MPI_DOUBLE, right, 1, MPI_COMM_WORLD, &requests[1]);
    MPI_Isend(cells + count - 2 * HALO, HALO, MPI_DOUBLE, right, 0, MPI_COMM_WORLD, &requests[2]);
    MPI_Isend(cells + HALO, HALO, MPI_DOUBLE, left, 1, MPI_COMM_WORLD, &requests[3]);
    MPI_Waitall(4, requests, statuses);
}

int main(int argc, char **argv) {
    int rank, ranks;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    int steps = argc > 1 ? atoi(argv[1]) : 50, count = rank == SLOW_RANK ? 3 * CELLS : CELLS;
    double *cells = malloc(count * sizeof *cells), residual = 0;
    for (int i = 0; i < count; i++) cells[i] = rank + i % 7;

    for (int step = 0; step < steps; step++) {
        double own = relax(cells, count);
        exchange(cells, count, (rank + ranks - 1) % ranks, (rank + 1) % ranks);
        MPI_Allreduce(&own, &residual, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    }
    if (rank == 0) printf("residual %.17g after %d steps\n", residual, steps);
    free(cells);
    MPI_Finalize();
    return 0;
}
