/* Times loops of MPI calls bare, through the floor and through whatever is preloaded, by turns in one launch.
 * Each line of output is a loop's name and its nanoseconds a call, in that order. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

extern __typeof__(MPI_Send) floor_Send;
extern __typeof__(MPI_Recv) floor_Recv;
extern __typeof__(MPI_Test) floor_Test;
extern __typeof__(MPI_Allreduce) floor_Allreduce;

enum { ROUNDS = 41, BRIEF_ROUNDS = 7, CALLS = 50000 };
#define W MPI_COMM_WORLD

#define TIME(calls_a_turn, statement)                                    \
    do {                                                                 \
        PMPI_Barrier(W);                                                 \
        double began = PMPI_Wtime();                                     \
        for (int turn = 0; turn < CALLS; turn++) { statement; }          \
        double ns = (PMPI_Wtime() - began) * 1e9 / CALLS / calls_a_turn; \
        if (rank == 0) printf(" %f", ns);                                \
    } while (0)

#define COMPARE(name, calls_a_turn, LOOP) \
    do {                                  \
        if (rank == 0) printf(name ":");  \
        TIME(calls_a_turn, LOOP(PMPI_));  \
        TIME(calls_a_turn, LOOP(floor_)); \
        TIME(calls_a_turn, LOOP(MPI_));   \
        if (rank == 0) printf("\n");      \
    } while (0)

#define NULL_SEND(via) via##Send(&value, 1, MPI_DOUBLE, MPI_PROC_NULL, 0, W)
#define NULL_TEST(via) via##Test(&request, &done, MPI_STATUS_IGNORE)
#define ALLREDUCE(via) via##Allreduce(&value, &sum, 1, MPI_DOUBLE, MPI_SUM, W)
#define TO_SELF(via)                           \
    via##Send(&value, 1, MPI_DOUBLE, 0, 0, W); \
    via##Recv(&value, 1, MPI_DOUBLE, 0, 0, W, MPI_STATUS_IGNORE)
#define PING_PONG(via)                                                   \
    if (rank == 0) via##Send(&value, 1, MPI_DOUBLE, 1, 0, W);            \
    via##Recv(&value, 1, MPI_DOUBLE, 1 - rank, 0, W, MPI_STATUS_IGNORE); \
    if (rank == 1) via##Send(&value, 1, MPI_DOUBLE, 0, 0, W)

static long resident_kib(void) {
    long pages = 0;
    FILE *file = fopen("/proc/self/statm", "r");
    if (!file || fscanf(file, "%*d %ld", &pages) != 1) abort();
    fclose(file);
    return pages * sysconf(_SC_PAGESIZE) / 1024;
}

__attribute__((noinline)) void send_bare(int calls, double value) {
    while (calls--) NULL_SEND(PMPI_);
}

__attribute__((noinline)) void send_traced(int calls, double value) {
    while (calls--) NULL_SEND(MPI_);
}

int main(int argc, char **argv) {
    int rank, ranks, done;
    double value = 0, sum = 0;
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(W, &rank);
    MPI_Comm_size(W, &ranks);
    if (argc > 1 && !strcmp(argv[1], "idle")) {
        /* Enough calls and steps to touch every page of the buffer. */
        for (int turn = 0; turn < 4 * CALLS; turn++) ALLREDUCE(MPI_);
        printf("%ld\n", resident_kib());
        fflush(stdout);
        getchar();
        return MPI_Finalize();
    }
    if (argc > 1 && !strcmp(argv[1], "count")) {
        /* The first call finds its function, which is not to be counted. */
        NULL_SEND(MPI_);
        send_bare(CALLS, value);
        send_traced(CALLS, value);
        return MPI_Finalize();
    }
    if (argc > 1 && !strcmp(argv[1], "reduce")) {
        for (double end = PMPI_Wtime() + 12; sum == 0; value = PMPI_Wtime() > end)
            for (int turn = 0; turn < CALLS; turn++) ALLREDUCE(MPI_);
        return MPI_Finalize();
    }
    int is_brief = argc > 1;
    for (int round = 0; round < (is_brief ? BRIEF_ROUNDS : ROUNDS); round++)
        if (is_brief) {
            COMPARE("MPI_Send to MPI_PROC_NULL", 1, NULL_SEND);
            COMPARE("MPI_Test of a null request", 1, NULL_TEST);
        } else if (ranks == 1) {
            COMPARE("MPI_Send to MPI_PROC_NULL", 1, NULL_SEND);
            COMPARE("MPI_Test of a null request", 1, NULL_TEST);
            COMPARE("8 bytes to itself, each call", 2, TO_SELF);
        } else {
            COMPARE("8-byte ping-pong, one way", 2, PING_PONG);
            COMPARE("MPI_Allreduce on 2 ranks", 1, ALLREDUCE);
        }
    return MPI_Finalize();
}
