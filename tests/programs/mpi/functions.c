/* Rank 1 is held up in one function, in the way that the first argument names.
 * A comment at the end of a line is the name by which the tests find that line. */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <mpi.h>
#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <unistd.h>

#define FUNCTION __attribute__((noinline)) static

static int rank;
static const char *mode;
static volatile double sum;

static int is(const char *name) { return strcmp(mode, name) == 0; }

FUNCTION void arithmetic(int turns) {
    /* The name must never be found in the output. */
    volatile char secret[] = "on-the-stack-4711";
    for (int turn = 0; turn < turns; turn++) sum += secret[turn & 7];
}

FUNCTION void forces(void) { arithmetic(1000000); }

static inline __attribute__((always_inline)) void rebuild_neighbours(void) {
    arithmetic(10000000); // rebuild
}

FUNCTION void wait_for_licence(void) {
    usleep(40000); // sleep
}

FUNCTION void dump_state(void) {
    static char state[1 << 26];
    int file = open("state", O_WRONLY | O_CREAT, 0600);
    if (write(file, state, sizeof state) != sizeof state) abort(); // write
    close(file);
}

FUNCTION void converge(void) {
    while (sum >= 0) sum += 1; // loop
}

FUNCTION void read_input(void) {
    int ends[2];
    char letter;
    if (pipe(ends) != 0 || read(ends[0], &letter, 1) < 0) abort(); // read
}

/* These calls fail with EINTR after a signal, and also after a stop by a debugger. */
FUNCTION void wait_for_events(void) {
    struct epoll_event event;
    int events = epoll_create1(0);
    if (epoll_wait(events, &event, 1, 10) < 0 || poll(NULL, 0, 10) < 0) exit(errno);
    close(events);
}

static void *late_thread(void *unused) {
    void *plugin = dlopen("./libplugin.so", RTLD_NOW);
    ((void (*)(void))dlsym(plugin, "plugin_work"))();
    return unused;
}

FUNCTION void in_team(void) {
#pragma omp parallel num_threads(2)
    arithmetic(5000000);
}

FUNCTION void step(int number) {
    forces();
    if (rank == 1 && is("computes")) rebuild_neighbours();
    if (rank == 1 && is("sleeps")) wait_for_licence();
    if (rank == 1 && is("writes")) dump_state();
    if (rank == 1 && is("loops") && number == 3) converge();
    if (rank == 1 && is("reads") && number == 3) read_input();
    if (is("polls")) wait_for_events();
    if (is("threads")) in_team();
    MPI_Barrier(MPI_COMM_WORLD); // barrier
}

int main(int argc, char **argv) {
    int provided;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    mode = argv[1];
    printf("ready\n");
    fflush(stdout);
    for (int number = 0; is("waits") ? access("stop", F_OK) != 0 : number < 80; number++) step(number);
    pthread_t thread;
    if (is("threads") && pthread_create(&thread, NULL, late_thread, NULL) == 0) pthread_join(thread, NULL);
    MPI_Finalize();
    return 0;
}
