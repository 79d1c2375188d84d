/* The least that an OpenMP tool which times regions and their threads can cost. It asks for the same
 * callbacks as rankspan, and only reads the cycle counter at the start and end of each region. */
#include "ticks.h"
#include <stddef.h>

typedef int set_callback(int event, void (*callback)(void));
typedef set_callback *look_up(const char *name);

static volatile uint64_t time_of_last;

static void nothing(void) {}

static void read_counter(void) { time_of_last = ticks(); }

/* The numbers are those of `ompt_callbacks_t`. */
static int initialize(look_up *find) {
    set_callback *set = find("ompt_set_callback");
    set(3, read_counter);
    set(4, read_counter);
    set(6, nothing);
    set(7, nothing);
    set(16, nothing);
    return 1;
}

void *ompt_start_tool(void) {
    static struct {
        int (*initialize)(look_up *);
        void (*finalize)(void);
        uint64_t data;
    } tool = {initialize, nothing, 0};
    return &tool;
}
