#include <errno.h>
#include <pthread.h>
#include <rankspan.h>
#include <string.h>

static int evaluated;

static void *put(void *nothing) {
    RANKSPAN_END(RANKSPAN_BEGIN_OPERATION("shmem_put", "put", 2, (evaluated++, 512)));
    return nothing;
}

int main(void) {
    errno = EDOM;
    rankspan_region outer = RANKSPAN_BEGIN("outer");
    put(NULL);
    rankspan_end(outer);
    rankspan_step();
    RANKSPAN_COUNT("cells", 3);
    rankspan_count("cells", 40);
    rankspan_end(rankspan_begin_operation(NULL, "puts", -1, -1));
    rankspan_end(12345);

    char mask[4];
    if (rankspan_set_mask(RANKSPAN_MASK, "puts") != -1 || rankspan_set_mask(RANKSPAN_MASK, "-put")) return 1;
    if (rankspan_get_mask(RANKSPAN_MASK, mask, sizeof mask) != 4 || strcmp(mask, "-pu")) return 2;
    if (errno != EDOM) return 3;
    pthread_t thread;
    pthread_create(&thread, NULL, put, NULL);
    pthread_join(thread, NULL);
    rankspan_set_mask(RANKSPAN_STATS_MASK, "-put");
    evaluated = 0;
    for (int i = 0; i < 10; i++) put(NULL);
    if (evaluated > 1) return 4;
    rankspan_set_mask(RANKSPAN_MASK, "all");
    put(NULL);
    return 0;
}
