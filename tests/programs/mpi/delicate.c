/* Programs that a careless tool would disturb: delicate NAME. Each exits with 0 if it was not disturbed. */
#define _GNU_SOURCE
#include <errno.h>
#include <fenv.h>
#include <malloc.h>
#include <mpi.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define W MPI_COMM_WORLD
#define CHECK(condition) ((condition) ? 0 : (fprintf(stderr, "line %d\n", __LINE__), _exit(1), 0))
static int rank;

static void *in_thread(void *(*work)(void *), size_t stack_bytes) {
    pthread_t thread;
    pthread_attr_t attributes;
    void *result;
    pthread_attr_init(&attributes);
    if (stack_bytes) pthread_attr_setstacksize(&attributes, stack_bytes);
    CHECK(!pthread_create(&thread, &attributes, work, NULL));
    pthread_join(thread, &result);
    pthread_attr_destroy(&attributes);
    return result;
}

static void *send_to_nobody(void *unused) {
    MPI_Send(NULL, 0, MPI_BYTE, MPI_PROC_NULL, 0, W);
    return unused;
}

/* The thread's first call makes its buffer, and the later ones take the usual path. */
static void *with_traps_and_errno(void *unused) {
    feclearexcept(FE_ALL_EXCEPT);
    fesetround(FE_UPWARD);
    feenableexcept(FE_ALL_EXCEPT);
    for (int i = 0; i < 100; i++) {
        errno = EDOM;
        send_to_nobody(NULL);
        MPI_Barrier(MPI_COMM_SELF);
        CHECK(errno == EDOM && !fetestexcept(FE_ALL_EXCEPT));
    }
    CHECK(fegetexcept() == FE_ALL_EXCEPT && fegetround() == FE_UPWARD);
    fesetenv(FE_DFL_ENV);
    return unused;
}

static void *with_most_of_the_stack(void *unused) {
    volatile char used[6 << 10];
    memset((char *)used, 1, sizeof used);
    send_to_nobody(NULL);
    return used[7] ? unused : NULL;
}

static void *exchange_with_self(void *unused) {
    int value = 0;
    MPI_Request request;
    MPI_Irecv(&value, 1, MPI_INT, MPI_ANY_SOURCE, 0, MPI_COMM_SELF, &request);
    MPI_Send(&rank, 1, MPI_INT, 0, 0, MPI_COMM_SELF);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    return unused;
}

static void derive_communicators(int rounds) {
    MPI_Comm current, next;
    MPI_Comm_dup(W, &current);
    for (int round = 0; round < rounds; round++) {
        if (round % 2) MPI_Comm_dup(current, &next);
        else MPI_Comm_split(current, 0, 0, &next);
        MPI_Comm_free(&current);
        current = next;
    }
    MPI_Comm_free(&current);
}

static sigjmp_buf recovery;
static void jump_from_error(MPI_Comm *comm, int *code, ...) { (void)comm, (void)code, siglongjmp(recovery, 1); }
static void jump_from_signal(int number) { siglongjmp(recovery, number); }
static void get_a_signal(void *a, void *b, int *n, MPI_Datatype *t) { (void)a, (void)b, (void)n, (void)t, raise(SIGALRM); }

/* The calls after the jump are deeper in the stack than the one that was left. */
static void meet_deep_down(void) {
    volatile char depth[64 << 10];
    depth[0] = 0;
    for (int i = depth[0]; i < 10; i++) MPI_Barrier(W);
}

static void recover(int by_signal) {
    static int value;
    MPI_Errhandler handler;
    MPI_Comm_create_errhandler(jump_from_error, &handler);
    MPI_Comm_set_errhandler(W, handler);
    MPI_Op interrupted;
    MPI_Op_create(get_a_signal, 1, &interrupted);
    signal(SIGALRM, jump_from_signal);
    if (!sigsetjmp(recovery, 1)) {
        if (by_signal) MPI_Reduce_local(&rank, &value, 1, MPI_INT, interrupted);
        else MPI_Recv(&value, -1, MPI_INT, 1 - rank, 0, W, MPI_STATUS_IGNORE);
    }
    sleep(2);
    meet_deep_down();
}

int main(int argc, char **argv) {
    int level, has_threads = strncmp(argv[1], "jump", 4);
    MPI_Init_thread(&argc, &argv, has_threads ? MPI_THREAD_SERIALIZED : MPI_THREAD_SINGLE, &level);
    MPI_Comm_rank(W, &rank);
    /* MPI and the loader do what they do once. */
    send_to_nobody(NULL);
    MPI_Barrier(MPI_COMM_SELF);
    if (!strcmp(argv[1], "traps")) with_traps_and_errno(NULL), in_thread(with_traps_and_errno, 0);
    if (!strcmp(argv[1], "stack")) in_thread(with_most_of_the_stack, 16 << 10);
    if (!strcmp(argv[1], "leaks")) {
        for (int i = 0; i < 3; i++) in_thread(exchange_with_self, 0);
        derive_communicators(4);
    }
    if (!strcmp(argv[1], "growth")) {
        derive_communicators(1000);
        size_t before = mallinfo2().uordblks;
        derive_communicators(20000);
        for (int i = 0; i < 200; i++) in_thread(exchange_with_self, 0);
        CHECK(mallinfo2().uordblks < before + (64 << 10));
    }
    if (!has_threads) recover(!strcmp(argv[1], "jump-from-signal"));
    return MPI_Finalize();
}
