/* What the programs of the diagnosis benchmark share. */
#include <mpi.h>
#include <stdlib.h>
#include <unistd.h>

#define WORLD MPI_COMM_WORLD
#define STEPS(count) for (int step = 0; step < (count); step++)

/* A program, in its own function. A table ends with an entry that has no name. */
struct program {
    const char *name;
    void (*run)(void);
};
extern const struct program balance[], communication[], resources[], endings[], functions[], healthy[];

/* With `is_fixed`, a program leaves its fault out. */
extern int rank, ranks, is_fixed;
/* The work that is left for after MPI_Finalize. */
extern double last_milliseconds;

/* Computes for this long on a core. */
void compute(double milliseconds);
void exchange_with_neighbours(int bytes);
void sum_up(void);
