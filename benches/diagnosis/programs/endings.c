/* Jobs in which rank 1 dies, and jobs that hang. */
#include "cases.h"
#include <signal.h>

static void until_the_end(void (*end)(void)) {
    STEPS(40) {
        compute(10);
        if (step == 30 && rank == 1) end();
        sum_up();
    }
}

static void fault(void) { raise(SIGSEGV); }
static void kill_itself(void) { raise(SIGKILL); }
static void leave(void) { exit(3); }
static void abort_all(void) { MPI_Abort(WORLD, 4); }
static void join_a_barrier(void) { MPI_Barrier(WORLD); }

static void segmentation_fault(void) { until_the_end(fault); }
static void killed(void) { until_the_end(kill_itself); }
static void early_exit(void) { until_the_end(leave); }
static void aborted(void) { until_the_end(abort_all); }
static void different_collectives(void) { until_the_end(join_a_barrier); }

static void exchange(int tag, MPI_Comm communicator) {
    int value = 0;
    if (rank == 0) MPI_Send(&value, 1, MPI_INT, 1, tag, communicator);
    MPI_Recv(&value, 1, MPI_INT, 1 - rank, 5, WORLD, MPI_STATUS_IGNORE);
}

static void wrong_tag(void) { exchange(7, WORLD); }

static void wrong_communicator(void) {
    MPI_Comm copy;
    MPI_Comm_dup(WORLD, &copy);
    exchange(5, copy);
}

const struct program endings[] = {
    {"segmentation_fault", segmentation_fault},
    {"killed", killed},
    {"early_exit", early_exit},
    {"aborted", aborted},
    {"different_collectives", different_collectives},
    {"wrong_tag", wrong_tag},
    {"wrong_communicator", wrong_communicator},
    {NULL, NULL},
};
