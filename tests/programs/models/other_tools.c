/* A user's own tool for OMPT and for Kokkos, which prints how many regions or kernels it has seen. */
#include <stdint.h>
#include <stdio.h>

static int seen;

static void count(void) { __atomic_fetch_add(&seen, 1, __ATOMIC_RELAXED); }

static int initialize(int (*(*look_up)(const char *))(int, void (*)(void))) {
    enum { PARALLEL_BEGIN = 3 };
    return look_up("ompt_set_callback")(PARALLEL_BEGIN, count) > 0;
}

void kokkosp_finalize_library(void) { printf("the other tool saw %d\n", seen); }

void *ompt_start_tool(void) {
    static struct {
        __typeof__(initialize) *initialize;
        void (*finalize)(void);
        uint64_t data;
    } tool = {initialize, kokkosp_finalize_library, 0};
    return &tool;
}

void kokkosp_begin_parallel_for(void) { count(); }

/* This call goes through the loader, which finds a preloaded function of that name first. */
void kokkosp_begin_parallel_reduce(void) { kokkosp_begin_parallel_for(); }
