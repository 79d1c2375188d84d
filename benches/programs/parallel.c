/* Prints the nanoseconds that a parallel region of two threads takes, as the median of many rounds.
 * Each thread computes for about the given number of microseconds in it. */
#include "ticks.h"
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>

enum { ROUNDS = 100, REGIONS = 1000 };

static int by_size(const void *first, const void *second) {
    double a = *(const double *)first, b = *(const double *)second;
    return (a > b) - (a < b);
}

int main(int argc, char **argv) {
    double ns[ROUNDS], began = omp_get_wtime();
    uint64_t first = ticks();
    while (omp_get_wtime() < began + 0.02) {
    }
    uint64_t work = (ticks() - first) / (omp_get_wtime() - began) * 1e-6 * atof(argv[argc - 1]);
    for (int round = 0; round < ROUNDS; round++) {
        began = omp_get_wtime();
        for (int region = 0; region < REGIONS; region++) {
#pragma omp parallel num_threads(2)
            for (uint64_t end = ticks() + work; ticks() < end;) {
            }
        }
        ns[round] = (omp_get_wtime() - began) * 1e9 / REGIONS;
    }
    qsort(ns, ROUNDS, sizeof *ns, by_size);
    printf("%f\n", ns[ROUNDS / 2]);
    return 0;
}
