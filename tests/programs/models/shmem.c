/* OpenSHMEM on two PEs. A comment `= RANK: PEER BYTES` says what the span of its line must hold.
 * With `late`, `hang`, `unfinalized` or `crash`, PE 1 does that instead.
 * With `unseen`, the calls between start and end go past the probe, as those of the Fortran interface do. */
#include <pshmem.h>
#include <shmem.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static long numbers[64], own[64], flag, lock, sync_array[SHMEM_REDUCE_SYNC_SIZE + SHMEM_BCAST_SYNC_SIZE], work[64];
static double real;
static float small;
static long double wide;

static void expect(int holds, int line) {
    if (holds) return;
    printf("wrong result in line %d\n", line);
    shmem_global_exit(9);
}
#define EXPECT(condition) expect(condition, __LINE__)

static void access_memory(int me, int other) {
    for (int place = 0; place < 64; place++) own[place] = 100 * me + place;
    for (int turn = 0; turn < 7; turn++) shmem_long_put(numbers, own, 10, other); // = 0: 1 80; 1: 0 80
    shmem_long_iput(numbers + 20, own, 2, 1, 5, other);                           // = 0: 1 40
    shmem_ctx_putmem_nbi(SHMEM_CTX_DEFAULT, numbers + 40, own, 3, other);         // = 1: 0 3
    shmem_double_p(&real, 0.25 + me, other);                                      // = 0: 1 8
    shmem_float_p(&small, 0.5f + me, other);                                      // = 1: 0 4
    shmem_longdouble_p(&wide, 0.125L + me, other);                                // = 0: 1 16
    shmem_barrier_all();
    EXPECT(numbers[9] == 100 * other + 9 && numbers[28] == 100 * other + 4);
    EXPECT(real == 0.25 + other && small == 0.5f + other && wide == 0.125L + other);
    EXPECT(shmem_double_g(&real, other) == 0.25 + me);      // = 0: 1 8
    EXPECT(shmem_longdouble_g(&wide, other) == 0.125L + me); // = 1: 0 16
    shmem_get64(own, numbers, 4, other);                    // = 0: 1 32
    shmem_barrier_all();
    EXPECT(shmem_double_atomic_swap(&real, 7.5, other) == 0.25 + me);          // = 0: 1 8
    EXPECT(shmem_long_atomic_compare_swap(numbers + 63, 0, 5, other) == 0); // = 1: 0 8
    EXPECT(shmem_long_atomic_fetch_add(numbers + 63, 2, other) == 5);       // = 0: 1 8
}

static void synchronize(int me) {
    shmem_set_lock(&lock);
    shmem_clear_lock(&lock);
    for (int turn = 0; turn < 1000; turn++) EXPECT(!shmem_long_test(&flag, SHMEM_CMP_EQ, 1));
    shmem_barrier_all();
    shmem_long_atomic_inc(&flag, 1 - me); // = 0: 1 8
    shmem_long_wait_until(&flag, SHMEM_CMP_EQ, 1);
    shmem_barrier_all();
    shmem_broadcast64(numbers, own, 6, 1, 0, 0, 2, sync_array); // = 0: 1 48
    shmem_barrier_all();
    shmem_long_sum_to_all(numbers, &flag, 1, 0, 0, 2, work, sync_array); // = 1: - 8
    EXPECT(numbers[0] == 2);
}

static void assemble(int turns) {
    for (volatile int turn = 0; turn < turns; turn++) {
    }
}

int main(int argc, char **argv) {
    const char *fault = argc > 1 ? argv[1] : "";
    for (size_t place = 0; place < sizeof sync_array / sizeof *sync_array; place++) sync_array[place] = SHMEM_SYNC_VALUE;
    shmem_init();
    int me = shmem_my_pe();
    if (!strcmp(fault, "unfinalized")) return 0;
    if (!strcmp(fault, "crash") && me == 1) shmem_global_exit(3);
    if (!strcmp(fault, "unseen")) {
        assemble(200000000);
        pshmem_barrier_all();
        shmem_finalize();
        return 0;
    }
    if (!strcmp(fault, "hang") && me == 1) shmem_long_wait_until(&flag, SHMEM_CMP_EQ, 1); // forever
    for (int step = 0; step < 100 && *fault; step++) {
        if (me == 1) assemble(8000000);
        shmem_barrier_all(); // barrier
    }
    if (!*fault) access_memory(me, 1 - me);
    if (!*fault) synchronize(me);
    shmem_finalize();
    return 0;
}
