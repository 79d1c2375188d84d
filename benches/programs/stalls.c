/* Spins for some seconds, and prints the microseconds of each second in which it was held up. Longer gaps are other processes. */
#include <mpi.h>
#include <stdio.h>

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    double start = MPI_Wtime(), last = start, stalled = 0;
    while (last < start + 4) {
        double now = MPI_Wtime();
        if (now - last > 1e-6 && now - last < 2e-4 && now > start + 1) stalled += now - last;
        last = now;
    }
    printf("%.0f\n", stalled * 1e6 / 3);
    return MPI_Finalize();
}
