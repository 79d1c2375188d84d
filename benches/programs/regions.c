/* Prints the nanoseconds that one use of the C API or of GASP takes. It fails if one allocates. */
#include "ticks.h"
#include <rankspan.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

void *gasp_init(int model, int *argc, char ***argv);
void gasp_event_notify(void *context, unsigned tag, int type, const char *file, int line, int column, ...);
unsigned gasp_create_event(void *context, const char *name, const char *description);

enum { TURNS = 300000 };
static long allocations;

void *__libc_malloc(size_t), *__libc_calloc(size_t, size_t), *__libc_realloc(void *, size_t);
void *malloc(size_t size) { return allocations++, __libc_malloc(size); }
void *calloc(size_t count, size_t size) { return allocations++, __libc_calloc(count, size); }
void *realloc(void *old, size_t size) { return allocations++, __libc_realloc(old, size); }

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1e9 + time.tv_nsec;
}

int main(int argc, char **argv) {
    void *context = gasp_init(0, &argc, &argv);
    unsigned tag = gasp_create_event(context, "relax", NULL);
    int is_gasp = !strcmp(argv[1], "gasp");
    if (!strcmp(argv[1], "masked")) {
        rankspan_set_mask(RANKSPAN_MASK, "-user");
        rankspan_set_mask(RANKSPAN_STATS_MASK, "-user");
    }
    double began = 0;
    /* The first pass touches every page of the ring. */
    for (volatile int pass = 0; pass < 2; pass++) {
        allocations = 0;
        began = now();
        if (!strcmp(argv[1], "clock")) {
            for (int turn = 0; turn < 2 * TURNS; turn++) ticks();
        } else if (is_gasp) {
            for (int turn = 0; turn < TURNS; turn++) {
                gasp_event_notify(context, tag, 0, "src/relax.upc", 10, 0);
                gasp_event_notify(context, tag, 1, "src/relax.upc", 20, 0);
            }
        } else {
            for (int turn = 0; turn < TURNS; turn++) RANKSPAN_END(RANKSPAN_BEGIN("relax"));
        }
    }
    double cost = (now() - began) / TURNS;
    if (allocations) return 1;
    printf("%f", cost);
    return 0;
}
