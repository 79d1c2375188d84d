/* rankspan's C API: regions, operations, counters, steps and masks.
 *
 *     cc app.c $(rankspan libs)
 *
 * Any thread may call these at any time, with no set-up. None changes errno, and where no agent
 * serves the process they record nothing. Strings are copied, and may be NULL. */
#ifndef RANKSPAN_H
#define RANKSPAN_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* An open region or operation. It is 0 if nothing is being recorded for it. */
typedef uint64_t rankspan_region;

/* Begins a region of your own. What the thread does until its end is nested in it. */
rankspan_region rankspan_begin(const char *name);

/* Begins an operation of a runtime. The category is a name such as "put", "get" or "barrier".
 * Pass -1 for a peer or a size that it does not have. */
rankspan_region rankspan_begin_operation(const char *name, const char *category, int peer,
                                         int64_t bytes);

/* Ends either, on the thread that began it. They need not end in order. */
void rankspan_end(rankspan_region region);

/* Counts an event, and keeps the sum, the minimum and the maximum of its values. */
void rankspan_count(const char *name, uint64_t value);

/* Ends the current step. Every rank must call it equally often. From then on, barriers and other
 * collectives end no more steps. */
void rankspan_step(void);

/* The mask of what becomes spans, and of what is counted. */
enum { RANKSPAN_MASK = 0, RANKSPAN_STATS_MASK = 1 };

/* Sets a mask, such as "all,-lock", for the whole process. Gives 0, or -1 and a line on stderr. */
int rankspan_set_mask(int which, const char *mask);

/* Copies a mask as snprintf would, and gives its whole length, which is under 1024; or -1. */
int rankspan_get_mask(int which, char *mask, size_t size);

/* The macros do the same and add the source line. Name and category must be string literals. While
 * both masks exclude one, only its first use makes a call or evaluates the other arguments. */
#define RANKSPAN_BEGIN(name) RANKSPAN_BEGIN_OPERATION(name, "user", -1, -1)

#define RANKSPAN_BEGIN_OPERATION(name, category, peer, bytes)                                      \
    __extension__({                                                                                \
        static rankspan_site rankspan_here_ = {name, category, __FILE__, __LINE__, 0, NULL, 0};    \
        rankspan_excluded_(&rankspan_here_) ? 0 : rankspan_begin_at(&rankspan_here_, peer, bytes); \
    })

#define RANKSPAN_END(region)                                                                       \
    do {                                                                                           \
        rankspan_region rankspan_ending_ = (region);                                               \
        if (rankspan_ending_) rankspan_end(rankspan_ending_);                                      \
    } while (0)

#define RANKSPAN_COUNT(name, value)                                                                \
    do {                                                                                           \
        static rankspan_site rankspan_here_ = {name, "user", __FILE__, __LINE__, 0, NULL, 0};      \
        if (!rankspan_excluded_(&rankspan_here_)) rankspan_count_at(&rankspan_here_, value);       \
    } while (0)

/* The rest is for the macros alone. */
typedef struct {
    const char *name, *category, *file;
    int line;
    uint64_t key;
    const uint64_t *generation; /* What it points to grows whenever a mask changes. */
    uint64_t excluded_in;
} rankspan_site;

rankspan_region rankspan_begin_at(rankspan_site *site, int peer, int64_t bytes);
void rankspan_count_at(rankspan_site *site, uint64_t value);

#ifdef __GNUC__
static __inline__ int rankspan_excluded_(rankspan_site *site) {
    const uint64_t *generation = __atomic_load_n(&site->generation, __ATOMIC_RELAXED);
    return generation && __atomic_load_n(generation, __ATOMIC_RELAXED) ==
                          __atomic_load_n(&site->excluded_in, __ATOMIC_RELAXED);
}
#endif

#ifdef __cplusplus
}
#endif

#endif
