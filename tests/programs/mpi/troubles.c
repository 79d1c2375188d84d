/* A ring of ranks with one known trouble: troubles NAME [STEPS [MILLISECONDS]]
 *
 * Work is a sleep, so that the outcome does not depend on how many cores are free. Tests find the
 * lines that they expect by the comments at their ends.
 */
#include <mpi.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const char *trouble;
static int rank, ranks;

static int has(const char *name) { return strcmp(trouble, name) == 0; }

static void pass_on(void) {
    static char out[4096], in[4096];
    int next = (rank + 1) % ranks, previous = (rank + ranks - 1) % ranks;
    MPI_Request request;
    MPI_Isend(out, sizeof out, MPI_CHAR, next, 0, MPI_COMM_WORLD, &request);           // send
    MPI_Recv(in, sizeof in, MPI_CHAR, previous, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE); // receive
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static void flood(void) {
    char byte = 0;
    for (int i = 0; i < 1000; i++) {
        if (rank == 0) MPI_Send(&byte, 1, MPI_CHAR, 1, 1, MPI_COMM_WORLD); // flood
        if (rank == 1) MPI_Recv(&byte, 1, MPI_CHAR, 0, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
}

/* These are too large for MPI to take before the receiver has come. */
static void send_large(void) {
    static char large[1 << 20];
    MPI_Request request;
    if (rank == 0) MPI_Send(large, sizeof large, MPI_CHAR, 1, 2, MPI_COMM_WORLD); // large send
    if (rank == 2) MPI_Isend(large, sizeof large, MPI_CHAR, 1, 2, MPI_COMM_WORLD, &request);
    if (rank == 2) MPI_Wait(&request, MPI_STATUS_IGNORE); // large wait
    for (int source = 0; rank == 1 && source <= 2; source += 2) {
        MPI_Irecv(large, sizeof large, MPI_CHAR, source, 2, MPI_COMM_WORLD, &request); // post
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
}

static void hold_lock(MPI_Win window, int microseconds) {
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, window); // lock
    usleep(microseconds);
    MPI_Win_unlock(0, window);
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    trouble = argv[1];
    int steps = argc > 2 ? atoi(argv[2]) : 12, work = 1000 * (argc > 3 ? atoi(argv[3]) : 30);
    MPI_Win window = MPI_WIN_NULL;
    char *memory;
    if (has("lock")) MPI_Win_allocate(8, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &memory, &window);

    for (int step = 0; step < steps; step++) {
        usleep(work);
        if ((has("late") || has("large")) && rank == 1) usleep(3 * work);
        if (has("hiccup") && rank == 2 && step == 7) usleep(29 * work);
        if (has("stall") && rank == 2 && step == 7) sleep(5);
        if (has("large")) send_large();
        if (has("flood")) flood();
        if (has("lock")) hold_lock(window, work);
        if (has("error") && rank == 1) MPI_Send(&step, 1, MPI_INT, ranks, 0, MPI_COMM_WORLD); // error
        pass_on();
        MPI_Barrier(MPI_COMM_WORLD); // barrier
    }
    if (has("lock")) MPI_Win_free(&window);
    MPI_Finalize();
    return 0;
}
