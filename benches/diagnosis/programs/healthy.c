/* Programs of different shapes, with nothing to fix. */
#include "cases.h"
#include <stdio.h>

static void halo(void) {
    STEPS(400) {
        compute(5);
        exchange_with_neighbours(1 << 15);
        if (step % 10 == 0) sum_up();
    }
}

static void short_steps(void) {
    STEPS(5000) {
        compute(0.4);
        exchange_with_neighbours(8);
        sum_up();
    }
}

/* The coordinator sleeps between its polls, and so needs no core of its own. */
static void farm(void) {
    int task = 0, has_come;
    MPI_Status status;
    for (int left = 100 * (ranks - 1); rank == 0 && left > 1 - ranks; left--) {
        while (MPI_Iprobe(MPI_ANY_SOURCE, 0, WORLD, &has_come, &status), !has_come) usleep(200);
        MPI_Recv(&task, 1, MPI_INT, status.MPI_SOURCE, 0, WORLD, MPI_STATUS_IGNORE);
        MPI_Send(&left, 1, MPI_INT, status.MPI_SOURCE, 0, WORLD);
    }
    while (rank > 0) {
        MPI_Send(&task, 1, MPI_INT, 0, 0, WORLD);
        MPI_Recv(&task, 1, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE);
        if (task <= 0) break;
        compute(10 + task * 7 % 20);
    }
}

static void pipeline(void) {
    static char data[1024];
    STEPS(200) {
        if (rank > 0) MPI_Recv(data, sizeof data, MPI_CHAR, rank - 1, 0, WORLD, MPI_STATUS_IGNORE);
        compute(10);
        if (rank < ranks - 1) MPI_Send(data, sizeof data, MPI_CHAR, rank + 1, 0, WORLD);
    }
}

static void checkpoints(void) {
    static char state[1 << 23];
    STEPS(200) {
        compute(10);
        FILE *file = step % 40 == 39 ? fopen(rank == 0 ? "data.0" : "data.1", "w") : NULL;
        if (file && (fwrite(state, sizeof state, 1, file) != 1 || fclose(file) != 0)) abort();
        sum_up();
    }
}

static void long_set_up(void) {
    STEPS(5) sum_up();
    compute(700);
    STEPS(150) {
        sum_up();
        compute(10);
    }
}

static void shared_wrapper(void) {
    STEPS(1000) {
        compute(step % 50 == 49 ? 60 : 1);
        sum_up();
    }
}

static void work_after_finalize(void) {
    halo();
    last_milliseconds = rank == 0 ? 1000 : 0;
}

/* Rank 1 is started under another name, as the second program of a launch. */
static void coupled(void) {
    STEPS(100) {
        compute(rank == 0 ? 20 : 15);
        exchange_with_neighbours(4096);
    }
}

const struct program healthy[] = {
    {"halo", halo},
    {"short_steps", short_steps},
    {"farm", farm},
    {"pipeline", pipeline},
    {"checkpoints", checkpoints},
    {"long_set_up", long_set_up},
    {"shared_wrapper", shared_wrapper},
    {"work_after_finalize", work_after_finalize},
    {"coupled", coupled},
    {NULL, NULL},
};
