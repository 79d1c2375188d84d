/* Runs one program of the diagnosis benchmark: cases NAME [fixed] */
#include "cases.h"
#include <string.h>
#include <time.h>

int rank, ranks, is_fixed;
double last_milliseconds;

static double milliseconds_on_core(void) {
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * 1e3 + now.tv_nsec * 1e-6;
}

void compute(double milliseconds) {
    for (double end = milliseconds_on_core() + milliseconds; milliseconds_on_core() < end;)
        for (volatile int turn = 0; turn < 20000; turn++) {
        }
}

void exchange_with_neighbours(int bytes) {
    static char out[1 << 24], in[1 << 24];
    MPI_Request requests[2];
    MPI_Status statuses[2];
    MPI_Irecv(in, bytes, MPI_CHAR, (rank + ranks - 1) % ranks, 0, WORLD, &requests[0]);
    MPI_Isend(out, bytes, MPI_CHAR, (rank + 1) % ranks, 0, WORLD, &requests[1]);
    MPI_Waitall(2, requests, statuses);
}

void sum_up(void) {
    double value = 1;
    MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_DOUBLE, MPI_SUM, WORLD);
}

int main(int argc, char **argv) {
    const struct program *tables[] = {balance, communication, resources, endings, functions, healthy}, *found = NULL;
    for (size_t table = 0; table < sizeof tables / sizeof *tables; table++)
        for (const struct program *each = tables[table]; each->name; each++)
            if (strcmp(each->name, argv[1]) == 0) found = each;
    if (!found) return 2;
    is_fixed = argc > 2;
    if (strcmp(argv[1], "long_start") == 0 && !is_fixed) compute(1500);

    int provided, has_threads = strstr(argv[1], "helper") != NULL;
    MPI_Init_thread(&argc, &argv, has_threads ? MPI_THREAD_MULTIPLE : MPI_THREAD_FUNNELED, &provided);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &ranks);
    found->run();
    MPI_Finalize();
    compute(last_milliseconds);
    return 0;
}
