/* The floor: the least that any tracer does. Two reads of the cycle counter, and one record in a ring. */
#include "ticks.h"
#include <mpi.h>

static struct {
    uint64_t start, end, caller, function;
} ring[1 << 16];
static uint64_t head;

#define WRAP(name, parameters, arguments)                                          \
    int floor_##name parameters {                                                  \
        uint64_t start = ticks();                                                  \
        int result = PMPI_##name arguments;                                        \
        uint64_t end = ticks(), caller = (uint64_t)__builtin_return_address(0);    \
        ring[head++ & 0xffff] = (__typeof__(*ring)){start, end, caller, __LINE__}; \
        __asm__ volatile("" : : "r"(ring) : "memory");                             \
        return result;                                                             \
    }

WRAP(Send, (const void *b, int n, MPI_Datatype t, int to, int tag, MPI_Comm c), (b, n, t, to, tag, c))
WRAP(Recv, (void *b, int n, MPI_Datatype t, int from, int tag, MPI_Comm c, MPI_Status *s), (b, n, t, from, tag, c, s))
WRAP(Test, (MPI_Request *r, int *done, MPI_Status *s), (r, done, s))
WRAP(Allreduce, (const void *a, void *b, int n, MPI_Datatype t, MPI_Op op, MPI_Comm c), (a, b, n, t, op, c))
