/* Jobs for the tests of sampling, control and stuck ranks. The argument names one. */
#include <mpi.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define W MPI_COMM_WORLD
static int rank, ranks;
static char out[4096], in[4096];

/* Four calls, the last of which ends the step. The tag is the step's number. Says whether to go on. */
static int step(int number) {
    int next = (rank + 1) % ranks, last = (rank + ranks - 1) % ranks, tag = number % 30000;
    int goes_on = access("stop", F_OK) != 0;
    MPI_Sendrecv(out, 8, MPI_CHAR, next, tag, in, 8, MPI_CHAR, last, tag, W, MPI_STATUS_IGNORE);
    MPI_Sendrecv_replace(in, 4096, MPI_CHAR, next, tag, last, tag, W, MPI_STATUS_IGNORE);
    MPI_Bcast(in, 8, MPI_CHAR, 0, W);
    MPI_Allreduce(MPI_IN_PLACE, &goes_on, 1, MPI_INT, MPI_LAND, W);
    return goes_on;
}

static void steady(void) {
    for (int number = 0; step(number); number++) usleep(5000);
}

static void mishaps(void) {
    MPI_Comm_set_errhandler(W, MPI_ERRORS_RETURN);
    for (int number = 0; number < 20000; number++) {
        if (rank == 1 && number == 12345) usleep(400000);
        if (rank == 1 && number == 7000) MPI_Send(out, 1, MPI_CHAR, 99, 0, W);
        if (number == 19000) {
            MPI_Send(out, 1, MPI_CHAR, MPI_PROC_NULL, 0, W);
            usleep(2500000);
        }
        step(number);
    }
}

static void noisy(void) {
    MPI_Comm_set_errhandler(W, MPI_ERRORS_RETURN);
    for (int number = 0; number < 2000; number++) {
        MPI_Send(out, 1, MPI_CHAR, 99, 0, W);
        step(number);
    }
}

static void crash(void) {
    for (int number = 0; number < 500; number++) step(number);
    if (rank == 1) abort();
    step(500);
}

static void flood(void) {
    long calls = 0;
    for (double end = MPI_Wtime() + 8; MPI_Wtime() < end; calls++) MPI_Send(out, 1, MPI_CHAR, MPI_PROC_NULL, 0, W);
    printf("%ld\n", calls);
}

static void burst(void) {
    while (access("stop", F_OK)) usleep(10000);
    for (int call = 0; call < 150000; call++) MPI_Send(out, 1, MPI_CHAR, MPI_PROC_NULL, 0, W);
}

/* Seven slow steps, which together have nearly all the spans that slow steps may take at once. The short
 * steps between them give the agent time to read. */
static void large_slow_steps(void) {
    for (int number = 1; number <= 7 * 200; number++) {
        int is_slow = number % 200 == 0;
        for (int call = 0; is_slow && call < 25000; call++) MPI_Send(out, 1, MPI_CHAR, MPI_PROC_NULL, 0, W);
        usleep(is_slow ? 300000 : 10000);
        MPI_Barrier(W);
    }
    puts("done");
    fflush(stdout);
    steady();
}

static void polls(void) {
    MPI_Request request;
    int done = 0, found;
    if (rank == 1) {
        MPI_Recv(in, 1, MPI_CHAR, 0, 1, W, MPI_STATUS_IGNORE);
        MPI_Send(out, 8, MPI_CHAR, 0, 2, W);
        return;
    }
    MPI_Irecv(in, 8, MPI_CHAR, 1, 2, W, &request);
    for (int turn = 0; turn < 300000; turn++) {
        MPI_Test(&request, &done, MPI_STATUS_IGNORE);
        MPI_Iprobe(1, 3, W, &found, MPI_STATUS_IGNORE);
    }
    MPI_Send(out, 1, MPI_CHAR, 1, 1, W);
    while (!done) MPI_Test(&request, &done, MPI_STATUS_IGNORE);
}

static void paused(void) {
    for (int number = 0; number < 30; number++) {
        if (number % 10 == 0) MPI_Pcontrol(number != 10);
        step(number);
    }
}

/* 0, 1 and 2 wait for each other, each in its own way. 3 has gone ahead to a barrier. */
static void cycle(void) {
    MPI_Request request;
    int done = 0;
    if (rank == 0) MPI_Recv(in, 1, MPI_CHAR, 1, 0, W, MPI_STATUS_IGNORE);
    if (rank == 1) {
        MPI_Issend(out, 1, MPI_CHAR, 2, 0, W, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
    if (rank == 2) MPI_Irecv(in, 1, MPI_CHAR, 0, 0, W, &request);
    while (rank == 2 && !done) MPI_Test(&request, &done, MPI_STATUS_IGNORE);
    MPI_Barrier(W);
}

/* The odd ranks meet, and 3 comes only when it is told to. The even ones wait for all. */
static void absent(void) {
    MPI_Comm half;
    MPI_Comm_split(W, rank % 2, rank, &half);
    while (rank == 3 && access("stop", F_OK)) usleep(10000);
    MPI_Allreduce(MPI_IN_PLACE, in, 1, MPI_INT, MPI_SUM, half);
    MPI_Barrier(W);
}

static void add_when_told(void *from, void *to, int *count, MPI_Datatype *type) {
    (void)from, (void)to, (void)count, (void)type;
    while (access("stop", F_OK)) usleep(10000);
}

/* The reduction lasts until it is told to end. Meanwhile each rank seems to wait for the other. */
static void long_reduction(void) {
    MPI_Op slow;
    MPI_Request request;
    MPI_Op_create(add_when_told, 1, &slow);
    MPI_Iallreduce(out, in, 1, MPI_INT, slow, W, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Allreduce(MPI_IN_PLACE, in, 1, MPI_INT, MPI_SUM, W);
}

/* Rank 1 writes over its buffer, as a stray pointer would. Most of the words that matter come first. */
static void scribble(void) {
    char line[4096];
    unsigned long start = 0, end = 0;
    srand(atoi(getenv("SEED")));
    FILE *maps = fopen("/proc/self/maps", "r");
    while (fgets(line, sizeof line, maps))
        if (strstr(line, ".buffer") && sscanf(line, "%lx-%lx", &start, &end) != 2) abort();
    for (int number = 0; number < 60; number++) {
        if (number == 9) while (access("stop", F_OK)) usleep(10000);
        for (int word = 0; rank == 1 && number >= 10 && number % 5 == 0 && word < 3000; word++) {
            uint64_t noise = (uint64_t)rand() << 33 ^ (uint64_t)rand() << 2 ^ rand();
            size_t reach[] = {1200, 10000, 80000, (end - start) / 8};
            ((uint64_t *)start)[rand() % reach[word % 4]] = noise >> (rand() % 2 ? rand() % 64 : 0);
        }
        MPI_Send(out, 1, MPI_CHAR, MPI_PROC_NULL, 0, W);
        MPI_Barrier(W);
        usleep(10000);
    }
}

/* Rank 1 computes for three seconds and polls now and then, while rank 0 waits for its result. */
static void computing(void) {
    int found;
    if (!rank) MPI_Recv(out, 1, MPI_BYTE, 1, 0, W, MPI_STATUS_IGNORE);
    for (int piece = 0; rank == 1 && piece < 60; piece++) {
        for (double until = MPI_Wtime() + 0.05; MPI_Wtime() < until;) continue;
        MPI_Iprobe(0, 0, W, &found, MPI_STATUS_IGNORE);
    }
    if (rank) MPI_Send(out, 1, MPI_BYTE, 0, 0, W);
}

/* Each of two ranks sleeps between its polls for a message that the other never sends. */
static void dozing(void) {
    for (int found = 0; !found; usleep(1000)) MPI_Iprobe(1 - rank, 0, W, &found, MPI_STATUS_IGNORE);
}

int main(int argc, char **argv) {
#define SCENE(name) if (!strcmp(argv[1], #name)) name();
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(W, &rank);
    MPI_Comm_size(W, &ranks);
    SCENE(steady) SCENE(mishaps) SCENE(noisy) SCENE(crash) SCENE(flood) SCENE(burst)
    SCENE(polls) SCENE(paused) SCENE(cycle) SCENE(absent) SCENE(scribble) SCENE(long_reduction)
    SCENE(computing) SCENE(dozing) SCENE(large_slow_steps)
    return MPI_Finalize();
}
