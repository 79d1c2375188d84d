/* Calls GASP as a UPC runtime would. Like GNU's, it has weak stubs of the five functions. */
#include "upc.h"
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#pragma GCC diagnostic ignored "-Wunused-parameter"
#define STUB __attribute__((weak))
STUB void *gasp_init(int model, int *argc, char ***argv) { return NULL; }
STUB void gasp_event_notify(void *c, unsigned tag, int type, const char *f, int l, int col, ...) {}
STUB void gasp_event_notifyVA(void *c, unsigned tag, int type, const char *f, int l, int col, va_list a) {}
STUB int gasp_control(void *c, int on) { return 0; }
STUB unsigned gasp_create_event(void *c, const char *name, const char *format) { return 0; }

enum { START, END, ATOMIC };
__thread int MYTHREAD;
static __thread void *context;
static int berkeley;

static void by_list(unsigned tag, int type, ...) {
    va_list list;
    va_start(list, type);
    gasp_event_notifyVA(context, tag, type, "app.upc", 7, 0, list);
    va_end(list);
}

#define SEND(tag, type, ...) gasp_event_notify(context, tag, type, "app.upc", 7, 0, __VA_ARGS__)
#define PAIR(gnu, other, ...)                                                                      \
    (berkeley ? (SEND(other, START, __VA_ARGS__), SEND(other, END, __VA_ARGS__))                   \
              : (by_list(gnu, START, __VA_ARGS__), by_list(gnu, END, __VA_ARGS__)))

static void *ring(void *number) {
    MYTHREAD = (int)(size_t)number;
    context = gasp_init(0, NULL, NULL);
    size_t own = MYTHREAD, next = (own + 1) % THREADS;
    for (int step = 0; step < 2; step++) {
        PAIR(24, 1031, &next, NULL, (size_t)64);
        PAIR(26, 1111, 1, NULL, &next, (size_t)4);
        PAIR(22, 1032, &own, &next, (size_t)1 << 33);
        PAIR(13, 1002, (size_t)3, (size_t)100, &own);
        PAIR(20, 1013, &next, 1);
        PAIR(42, 1400, &next, &own, 2, (size_t)10, (size_t)1, NULL, 5, 9);
        PAIR(7, 1100, 1, 5);
        PAIR(8, 1101, 1, 5);
    }
    PAIR(1, 1023, "solve");
    return NULL;
}

static int careless(void) {
    void *unreadable = (void *)8;
    int written = -1;
    for (int model = 4; model >= 0; model--) {
        context = gasp_init(model, NULL, NULL);
        SEND(gasp_create_event(context, "model", "%d"), ATOMIC, model);
    }
    unsigned outer = gasp_create_event(context, "outer", "i=%d x=%.1f %s 100%%");
    unsigned inner = gasp_create_event(context, "inner", NULL);
    SEND(outer, START, 7, 2.5, "hi");
    SEND(inner, START, unreadable);
    SEND(outer, END, 0, 0.0, unreadable);
    SEND(inner, END, unreadable);
    SEND(outer, END, 0, 0.0, unreadable);
    SEND(20, END, unreadable);
    SEND(77, ATOMIC, unreadable, unreadable);
    SEND(gasp_create_event(context, "writes", "abc%hhn"), ATOMIC, &written);
    by_list(gasp_create_event(context, "long", "%9000d"), ATOMIC, 1);
    gasp_event_notify(context, gasp_create_event(context, NULL, NULL), ATOMIC, NULL, 0, 0);
    gasp_event_notify(NULL, 9, START, NULL, 0, 0);
    int was_on = gasp_control(context, 0);
    PAIR(14, 0, (size_t)8);
    int was_off = !gasp_control(context, 5);
    for (int i = 0; i < 3000; i++) SEND(11, START, 0);
    for (int i = 0; i < 3000; i++) SEND(11, END, 0);
    for (int i = 0; i < 2000; i++) {
        char name[16];
        snprintf(name, sizeof name, "event %d", i);
        unsigned tag = gasp_create_event(context, name, NULL);
        if (tag < 100 || tag > 999) return 2;
    }
    return !(written == -1 && was_on == 1 && was_off && gasp_control(context, 1) == 1);
}

int main(int argc, char **argv) {
    if (!strcmp(argv[1], "careless")) return careless();
    berkeley = argc > 2;
    pthread_t threads[THREADS];
    int forks = !strcmp(argv[1], "processes");
    for (size_t i = 0; i < THREADS; i++) {
        if (!forks) pthread_create(&threads[i], NULL, ring, (void *)i);
        else if (!fork()) exit(ring((void *)i) != NULL);
    }
    for (int i = 0; i < THREADS; i++) forks ? wait(NULL) : pthread_join(threads[i], NULL);
    return wait(NULL) != -1;
}
