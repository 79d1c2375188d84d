/* The ranks share the work of `relax`, and each does all of `rebuild`. */
#include <mpi.h>

static volatile double sink;

__attribute__((noinline)) static void relax(int ranks) {
    for (int cell = 0; cell < 24000000 / ranks; cell++) sink += cell;
}

__attribute__((noinline)) static void rebuild(void) {
    for (int cell = 0; cell < 12000000; cell++) sink += cell;
}

int main(int argc, char **argv) {
    int ranks;
    MPI_Init(&argc, &argv);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    for (int step = 0; step < 20; step++) {
        relax(ranks);
        rebuild();
        MPI_Barrier(MPI_COMM_WORLD);
    }
    return MPI_Finalize();
}
