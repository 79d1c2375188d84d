/* Work that is spread unevenly, over ranks or over time. */
#include "cases.h"
#include <pthread.h>

/* The last rank has `late` and the others `usual`. The fix gives all the mean. */
static double share(double usual, double late) {
    return is_fixed ? (late + (ranks - 1) * usual) / ranks : rank == ranks - 1 ? late : usual;
}

static void late_at_barrier(void) {
    STEPS(100) {
        compute(share(10, 20));
        MPI_Barrier(WORLD);
    }
}

static void late_without_collectives(void) {
    STEPS(400) {
        compute(share(2, 5));
        exchange_with_neighbours(1 << 16);
    }
}

static void late_in_short_steps(void) {
    STEPS(4000) {
        compute(share(0.2, 0.5));
        sum_up();
    }
}

static void late_asleep(void) {
    STEPS(100) {
        compute(10);
        if (rank == 1 && !is_fixed) usleep(10000);
        sum_up();
    }
}

static void late_packing(void) {
    static char spread[1 << 22], packed[1 << 21];
    MPI_Datatype every_other;
    MPI_Type_vector(sizeof packed, 1, 2, MPI_CHAR, &every_other);
    MPI_Type_commit(&every_other);
    STEPS(100) {
        int position = 0;
        compute(8);
        if (rank == 1 && !is_fixed) MPI_Pack(spread, 1, every_other, packed, sizeof packed, &position, WORLD);
        sum_up();
    }
}

static void *wait_for_the_end(void *unused) {
    MPI_Recv(NULL, 0, MPI_CHAR, rank, 9, WORLD, MPI_STATUS_IGNORE);
    return unused;
}

/* The helper spins inside MPI, so it gets the other rank's core, and that rank's work is a sleep. */
static void late_with_helper(void) {
    pthread_t helper;
    if (rank == 1) pthread_create(&helper, NULL, wait_for_the_end, NULL);
    STEPS(60) {
        usleep(1000 * share(3, 30));
        sum_up();
    }
    if (rank == 1) MPI_Send(NULL, 0, MPI_CHAR, rank, 9, WORLD);
    if (rank == 1) pthread_join(helper, NULL);
}

/* It has more ranks than a small machine has cores, so its work is a sleep. */
static void most_are_late(void) {
    STEPS(50) {
        usleep(is_fixed ? 27000 : rank == 0 ? 1000 : 40000);
        sum_up();
    }
}

static void late_by_turns(void) {
    STEPS(100) {
        compute(is_fixed ? 5 + 15.0 / ranks : step % ranks == rank ? 20 : 5);
        sum_up();
    }
}

static void late_at_random(void) {
    srand(1);
    STEPS(200) {
        int late = rand() % ranks;
        compute(is_fixed ? 3 + 7.0 / ranks : late == rank ? 10 : 3);
        exchange_with_neighbours(1024);
        sum_up();
    }
}

static void slower_halfway(void) {
    STEPS(200) {
        compute(step >= 100 && !is_fixed ? 18 : 6);
        sum_up();
    }
}

static void ever_slower(void) {
    STEPS(200) {
        compute(is_fixed ? 6 : 6 + 0.08 * step);
        sum_up();
    }
}

static void one_rank_slows_down(void) {
    STEPS(200) {
        compute(step >= 100 && rank == 1 && !is_fixed ? 18 : 6);
        sum_up();
    }
}

static void one_slow_step(void) {
    STEPS(150) {
        compute(step == 90 && rank == 1 && !is_fixed ? 600 : 10);
        sum_up();
    }
}

const struct program balance[] = {
    {"late_at_barrier", late_at_barrier},
    {"late_without_collectives", late_without_collectives},
    {"late_in_short_steps", late_in_short_steps},
    {"late_asleep", late_asleep},
    {"late_packing", late_packing},
    {"late_with_helper", late_with_helper},
    {"most_are_late", most_are_late},
    {"late_by_turns", late_by_turns},
    {"late_at_random", late_at_random},
    {"slower_halfway", slower_halfway},
    {"ever_slower", ever_slower},
    {"one_rank_slows_down", one_rank_slows_down},
    {"one_slow_step", one_slow_step},
    {NULL, NULL},
};
