/* Raises each UPC event, as thread 0 of three, by GNU's number or by Berkeley's. A compiler that lacks
 * the event has 0. Each comment says what the span must hold. */
#include "upc.h"

void *gasp_init(int model, int *argc, char ***argv);
void gasp_event_notify(void *context, unsigned tag, int type, const char *file, int line, int column, ...);

enum { START, END, ATOMIC };
__thread int MYTHREAD;

#define SEND(gnu, berkeley, type, ...) \
    gasp_event_notify(context, argc > 1 ? berkeley : gnu, type, "events.c", __LINE__, 0, __VA_ARGS__)
#define ONCE(gnu, berkeley, ...) SEND(gnu, berkeley, ATOMIC, __VA_ARGS__)
/* An end repeats the arguments of its start, and adds its result. */
#define PAIR(gnu, berkeley, result, ...) \
    (SEND(gnu, berkeley, START, __VA_ARGS__), SEND(gnu, berkeley, END, __VA_ARGS__, result))

int main(int argc, char **argv) {
    void *context = gasp_init(0, &argc, &argv), *local = (void *)8, *handle = (void *)77;
    size_t thread[] = {0, 1, 2}, *own = thread, *one = thread + 1, *two = thread + 2;
    size_t three = 3, ten = 10, huge = (size_t)1 << 33;

    PAIR(1, 1023, 0, "solve"); // = solve
    PAIR(2, 1020, local, ten); // = malloc bytes=10
    PAIR(3, 1021, local, local, huge); // = realloc bytes=8589934592
    PAIR(4, 1022, 0, local); // = free
    PAIR(7, 1100, 0, 1, -5); // = upc_notify tag=-5
    PAIR(8, 1101, 0, 1, -5); // = upc_wait tag=-5
    PAIR(9, 0, 0, 0, 123); // = upc_barrier
    PAIR(10, 0, 0, local); // = upc_fence
    PAIR(11, 0, 0, local); // = upc_forall

    PAIR(12, 1001, own, three, ten); // = upc_global_alloc bytes=30
    PAIR(13, 1002, own, ten, ten); // = upc_all_alloc bytes=100
    PAIR(14, 1000, own, three); // = upc_alloc bytes=3
    PAIR(15, 1003, 0, one); // = upc_free
    PAIR(16, 1010, 0, one); // = upc_global_lock_alloc
    PAIR(17, 1011, 0, one); // = upc_all_lock_alloc
    PAIR(18, 1012, 0, one); // = upc_lock_free
    PAIR(19, 1014, 0, one); // = upc_lock peer.rank=1
    PAIR(20, 1013, 0, two); // = upc_lock_attempt peer.rank=2 lock.acquired=false
    PAIR(21, 1015, 0, one); // = upc_unlock peer.rank=1

    PAIR(22, 1032, 0, two, own, ten); // = upc_memcpy bytes=10 peer.rank=2
    PAIR(23, 1030, 0, local, one, ten); // = upc_memget bytes=10 peer.rank=1
    PAIR(24, 1031, 0, two, local, three); // = upc_memput bytes=3 peer.rank=2
    PAIR(25, 1033, 0, one, 255, ten); // = upc_memset bytes=10 peer.rank=1
    PAIR(26, 1111, 0, 1, local, two, three); // = upc_get bytes=3 peer.rank=2 relaxed=true
    PAIR(27, 1110, 0, 0, one, local, three); // = upc_put bytes=3 peer.rank=1 relaxed=false
    PAIR(28, 1120, handle, 0, local, one, ten); // = upc_nb_get_init bytes=10 peer.rank=1 handle=77 relaxed=false
    PAIR(29, 0, 0, handle); // = upc_nb_get_data handle=77
    PAIR(30, 1121, handle, 1, two, local, ten); // = upc_nb_put_init bytes=10 peer.rank=2 handle=77 relaxed=true
    PAIR(31, 0, 0, handle); // = upc_nb_put_data handle=77
    PAIR(32, 1122, 0, (void *)-1); // = upc_nb_sync handle=-1
    ONCE(33, 0, ten, three); // = upc_cache_miss bytes=10 cache.lines=3
    ONCE(34, 0, ten); // = upc_cache_hit bytes=10
    ONCE(35, 0, three); // = upc_cache_invalidate cache.lines=3

    PAIR(36, 1300, 0, one, two, ten, 6); // = upc_all_broadcast bytes=10 peer.rank=2 flags=6
    PAIR(37, 1310, 0, one, two, ten, 6); // = upc_all_scatter bytes=10 peer.rank=2 flags=6
    PAIR(38, 1320, 0, one, two, ten, 6); // = upc_all_gather bytes=10 peer.rank=1 flags=6
    PAIR(39, 1330, 0, one, two, ten, 6); // = upc_all_gather_all bytes=10 flags=6
    PAIR(40, 1340, 0, one, two, ten, 6); // = upc_all_exchange bytes=10 flags=6
    PAIR(41, 1350, 0, one, two, own, ten, 6); // = upc_all_permute bytes=10 flags=6
    PAIR(42, 1400, 0, one, two, 4, ten, three, local, 6, 9); // = upc_all_reduce bytes=80 peer.rank=1 flags=6 reduce.operator=4
    PAIR(43, 1410, 0, one, two, 4, ten, three, local, 6, 2); // = upc_all_prefix_reduce bytes=20 flags=6 reduce.operator=4

    PAIR(0, 1130, 1, handle); // = bupc_nb_trysync done=true handle=77
    PAIR(0, 1131, handle, local, one, ten); // = bupc_nb_memget_init bytes=10 peer.rank=1 handle=77
    PAIR(0, 1132, handle, two, local, ten); // = bupc_nb_memput_init bytes=10 peer.rank=2 handle=77
    PAIR(0, 1133, handle, own, one, ten); // = bupc_nb_memcpy_init bytes=10 peer.rank=1 handle=77
    ONCE(0, 1140, three, ten, own, local, three, "grid", "int"); // = bupc_static_shared bytes=30

    PAIR(5, 1210, 0, 0); // = upc_collective_exit exit.status=0
    ONCE(6, 1211, -1); // = upc_noncollective_exit exit.status=-1
    return 0;
}
