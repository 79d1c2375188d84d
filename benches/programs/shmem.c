/* Times an OpenSHMEM put and an MPI message to the same rank, each bare and wrapped, by turns in one launch.
 * Each line of output has the nanoseconds that the wrappers add: to the put, and to each of MPI's two calls. */
#include <mpi.h>
#include <pshmem.h>
#include <shmem.h>
#include <stdio.h>

enum { ROUNDS = 41, CALLS = 50000 };

#define TIME(statement)                                     \
    ({                                                      \
        double began = PMPI_Wtime();                        \
        for (int turn = 0; turn < CALLS; turn++) statement; \
        (PMPI_Wtime() - began) * 1e9 / CALLS;               \
    })

#define ADDED(bare, wrapped, ...)                   \
    ({                                              \
        double bare_ns = TIME(bare(__VA_ARGS__));   \
        TIME(wrapped(__VA_ARGS__)) - bare_ns;       \
    })

#define TO_SELF(via)                                                 \
    (via##Send(&value, 1, MPI_LONG, 0, 0, MPI_COMM_WORLD),           \
     via##Recv(&value, 1, MPI_LONG, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE))

int main(int argc, char **argv) {
    static long target, value;
    MPI_Init(&argc, &argv);
    shmem_init();
    for (int round = 0; round < ROUNDS; round++) {
        double put = ADDED(pshmem_long_put, shmem_long_put, &target, &value, 1, 0);
        double send = (-TIME(TO_SELF(PMPI_)) + TIME(TO_SELF(MPI_))) / 2;
        printf("%f %f\n", put, send);
    }
    shmem_finalize();
    return 0;
}
