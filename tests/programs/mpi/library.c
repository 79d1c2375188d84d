/* Built as a shared library with -DLIBRARY, and as the program that uses it without. */
#include <mpi.h>
#include <stdlib.h>

int meet(void);

#ifdef LIBRARY
int meet(void) {
    return MPI_Barrier(MPI_COMM_WORLD) + 1; // = 0: - - - 0
}
#else
int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    meet();
    if (argc > 1) MPI_Abort(MPI_COMM_WORLD, atoi(argv[1]));
    return MPI_Finalize();
}
#endif
