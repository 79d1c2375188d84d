/* Even work, and a costly way of communicating. */
#include "cases.h"

static void pass_down_the_chain(int bytes) {
    static char data[1 << 20];
    if (is_fixed) compute(10);
    if (rank > 0) MPI_Recv(data, bytes, MPI_CHAR, rank - 1, 0, WORLD, MPI_STATUS_IGNORE);
    if (!is_fixed) compute(10);
    if (rank < ranks - 1) MPI_Send(data, bytes, MPI_CHAR, rank + 1, 0, WORLD);
}

static void chain(void) {
    STEPS(100) {
        pass_down_the_chain(8);
        MPI_Barrier(WORLD);
    }
}

static void chain_without_collectives(void) {
    STEPS(100) {
        pass_down_the_chain(1 << 18);
        if (rank == ranks - 1) MPI_Send(NULL, 0, MPI_CHAR, 0, 1, WORLD);
        if (rank == 0) MPI_Recv(NULL, 0, MPI_CHAR, ranks - 1, 1, WORLD, MPI_STATUS_IGNORE);
    }
}

static void large_all_to_all(void) {
    static char out[1 << 25], in[1 << 25];
    STEPS(100) {
        compute(10);
        int each = is_fixed ? 8 : sizeof out / ranks;
        MPI_Alltoall(out, each, MPI_CHAR, in, each, MPI_CHAR, WORLD);
    }
}

static void large_halo(void) {
    STEPS(200) {
        compute(5);
        exchange_with_neighbours(is_fixed ? 8 : 1 << 24);
        sum_up();
    }
}

static void many_reductions(void) {
    STEPS(200) {
        compute(5);
        for (int turn = 0; turn < (is_fixed ? 1 : 4000); turn++) sum_up();
    }
}

static void tiny_messages(void) {
    STEPS(100) {
        compute(10);
        for (int turn = 0; turn < (is_fixed ? 1 : 8000); turn++) exchange_with_neighbours(is_fixed ? 64000 : 8);
        sum_up();
    }
}

static void held_lock(void) {
    MPI_Win window;
    char *memory;
    MPI_Win_allocate(8, 1, MPI_INFO_NULL, WORLD, &memory, &window);
    STEPS(100) {
        if (is_fixed) compute(10);
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, window);
        if (!is_fixed) compute(10);
        MPI_Win_unlock(0, window);
        MPI_Barrier(WORLD);
    }
    MPI_Win_free(&window);
}

const struct program communication[] = {
    {"chain", chain},
    {"chain_without_collectives", chain_without_collectives},
    {"large_all_to_all", large_all_to_all},
    {"large_halo", large_halo},
    {"many_reductions", many_reductions},
    {"tiny_messages", tiny_messages},
    {"held_lock", held_lock},
    {NULL, NULL},
};
