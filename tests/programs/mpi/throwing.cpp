// An error handler that throws, so that the exception passes through the probe.
#define OMPI_SKIP_MPICXX
#include <mpi.h>
#include <stdexcept>

static void handle(MPI_Comm *, int *, ...) { throw std::runtime_error("no such rank"); }

int main() {
    int caught = 0;
    MPI_Errhandler handler;
    MPI_Init(nullptr, nullptr);
    MPI_Comm_create_errhandler(handle, &handler);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, handler);
    try {
        MPI_Send(&caught, 1, MPI_INT, 99, 0, MPI_COMM_WORLD);
    } catch (const std::runtime_error &) {
        caught = 1;
    }
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Finalize();
    return !caught;
}
