/* OpenMP without MPI, on two threads. The argument names what it does. */
#include <omp.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

/* Its threads sleep in place of working, so their times hold on a busy machine. */
static void asleep(void) {
    for (int step = 0; step < 5; step++) {
        /* gcc gives the region this line. */
        usleep(100000); // asleep
#pragma omp parallel num_threads(2)
        usleep(omp_get_thread_num() == 0 ? 0 : 400000);
    }
}

/* The threads do all of this work within a barrier. */
static void tasks(void) {
#pragma omp parallel num_threads(2)
#pragma omp single
    for (int task = 0; task < 40; task++) {
#pragma omp task
        usleep(50000);
    }
}

static void small(void) {
    int entered = 0;
    for (int step = 0; step < 1000; step++) {
#pragma omp parallel num_threads(2) reduction(+ : entered)
#pragma omp parallel num_threads(1) reduction(+ : entered)
        entered++;
    }
    printf("%d\n", entered);
}

int main(int argc, char **argv) {
    if (argc > 1 && !strcmp(argv[1], "asleep")) asleep();
    if (argc > 1 && !strcmp(argv[1], "tasks")) tasks();
    if (argc > 1 && !strcmp(argv[1], "small")) small();
    return 0;
}
