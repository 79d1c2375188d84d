/* A time step of several functions, of which one holds the cause. They all share one helper. */
#include "cases.h"
#include <fcntl.h>

#define FUNCTION __attribute__((noinline)) static

static int is_culprit(void) { return rank == ranks - 1 && !is_fixed; }

FUNCTION void integrate(void) { compute(3); }

FUNCTION void pair_forces(double milliseconds) { compute(milliseconds); }

FUNCTION void rebuild_neighbours(double milliseconds) { compute(milliseconds); }

FUNCTION void collect_garbage(void) { compute(700); }

FUNCTION void scan_history(int entries) { compute(0.1 * entries); }

FUNCTION void wait_for_licence(void) { usleep(10000); }

FUNCTION void dump_state(void) {
    static char state[1 << 25];
    int file = open("state", O_WRONLY | O_CREAT, 0600);
    if (write(file, state, sizeof state) < 0 || close(file) < 0) abort();
}

FUNCTION void converge(void) {
    for (volatile int is_done = 0; !is_done;) {
    }
}

FUNCTION void read_command(void) {
    int ends[2];
    char letter;
    if (pipe(ends) < 0 || read(ends[0], &letter, 1) < 0) abort();
}

FUNCTION void usual_step(double force_milliseconds) {
    pair_forces(force_milliseconds);
    integrate();
    sum_up();
}

static void extra_function(void) {
    STEPS(100) {
        if (is_fixed || is_culprit()) rebuild_neighbours(is_fixed ? 10.0 / ranks : 10);
        usual_step(7);
    }
}

static void heavier_function(void) {
    STEPS(120) usual_step(is_fixed ? 5 + 10.0 / ranks : is_culprit() ? 15 : 5);
}

static void slow_function(void) {
    STEPS(150) {
        if (step == 80 && is_culprit()) collect_garbage();
        usual_step(7);
    }
}

static void growing_function(void) {
    STEPS(180) {
        if (!is_fixed) scan_history(step);
        usual_step(4);
    }
}

static void sleeping_function(void) {
    STEPS(100) {
        if (is_culprit()) wait_for_licence();
        usual_step(7);
    }
}

static void writing_function(void) {
    STEPS(120) {
        if (is_culprit()) dump_state();
        usual_step(7);
    }
}

static void hang_in(void (*function)(void)) {
    STEPS(30) usual_step(7);
    if (is_culprit()) function();
    sum_up();
}

static void endless_loop(void) { hang_in(converge); }

static void blocked_read(void) { hang_in(read_command); }

const struct program functions[] = {
    {"extra_function", extra_function},
    {"heavier_function", heavier_function},
    {"slow_function", slow_function},
    {"growing_function", growing_function},
    {"sleeping_function", sleeping_function},
    {"writing_function", writing_function},
    {"endless_loop", endless_loop},
    {"blocked_read", blocked_read},
    {NULL, NULL},
};
