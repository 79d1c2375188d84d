/* Messages on 2 ranks whose matching takes care: links NAME. Each has as many bytes as its number in its loop. */
#include <mpi.h>
#include <pthread.h>
#include <string.h>
#include <unistd.h>

#define W MPI_COMM_WORLD
static int rank;
static char out[256];

static void *bounce(void *own_tag) {
    char in[256];
    int tag = (int)(long)own_tag;
    for (int i = 0; i < 250; i++) {
        if (rank == 0) MPI_Send(out, i, MPI_CHAR, 1, tag, W);
        MPI_Recv(in, 256, MPI_CHAR, 1 - rank, tag, W, MPI_STATUS_IGNORE);
        if (rank == 1) MPI_Send(out, i, MPI_CHAR, 0, tag, W);
        usleep(200);
    }
    return NULL;
}

/* In each of 10 steps, rank 1 loses the first message as NAME says, and receives three more. */
static void lose_one(const char *how) {
    static char in[11][256];
    int is_wild = !strcmp(how, "freed-wildcard");
    MPI_Request request;
    for (int step = 0; step < 10; step++) {
        for (int i = 0; rank == 0 && i < 4; i++) MPI_Send(out, 10 + i, MPI_CHAR, 1, is_wild && i > 1 ? 2 : 1, W);
        if (rank == 1 && !strcmp(how, "truncated")) {
            if (step % 2) MPI_Recv(in[step], 1, MPI_CHAR, MPI_ANY_SOURCE, MPI_ANY_TAG, W, MPI_STATUS_IGNORE);
            else MPI_Irecv(in[step], 1, MPI_CHAR, 0, 1, W, &request), MPI_Wait(&request, MPI_STATUS_IGNORE);
        } else if (rank == 1) {
            MPI_Irecv(in[step], 256, MPI_CHAR, is_wild ? MPI_ANY_SOURCE : 0, 1, W, &request);
            MPI_Request_free(&request);
        }
        for (int i = 1; rank == 1 && i < 4; i++) MPI_Recv(in[10], 256, MPI_CHAR, 0, MPI_ANY_TAG, W, MPI_STATUS_IGNORE);
        MPI_Barrier(W);
    }
}

int main(int argc, char **argv) {
    int level;
    pthread_t threads[3];
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &level);
    MPI_Comm_rank(W, &rank);
    MPI_Comm_set_errhandler(W, MPI_ERRORS_RETURN);
    MPI_Barrier(W);
    if (!strcmp(argv[1], "threads")) {
        for (long i = 0; i < 3; i++) pthread_create(&threads[i], NULL, bounce, (void *)i);
        for (int step = 0; step < 20; step++) usleep(5000), MPI_Barrier(W);
        for (int i = 0; i < 3; i++) pthread_join(threads[i], NULL);
    } else {
        lose_one(argv[1]);
    }
    return MPI_Finalize();
}
