/* A library that holds MPI_Init up until there is a file called stop. It is preloaded behind the probe. */
#include <mpi.h>
#include <unistd.h>

int MPI_Init(int *argc, char ***argv) {
    while (access("stop", F_OK)) usleep(10000);
    return PMPI_Init(argc, argv);
}
