/* OpenSHMEM on two PEs: shmem late|hang [fixed] */
#include <shmem.h>
#include <string.h>

static long flag, halo[512];

static void assemble(int turns) {
    for (volatile int turn = 0; turn < turns; turn++) {
    }
}

int main(int argc, char **argv) {
    shmem_init();
    int me = shmem_my_pe();
    if (!strcmp(argv[1], "hang") && me == 1) shmem_long_wait_until(&flag, SHMEM_CMP_EQ, 1);
    for (int step = 0; step < 100; step++) {
        assemble(argc > 2 ? 30000000 : me == 1 ? 50000000 : 10000000);
        shmem_long_put(halo + 256, halo, 256, 1 - me);
        shmem_barrier_all();
    }
    shmem_finalize();
    return 0;
}
