/* A synthetic rank: STEPS steps of 200 calls, from ten sites and to six peers, at most RATE steps a second.
 * Usage: rank STEPS [RATE] [SLOW_STEP], where the slow step lasts ten periods. */
#include <rankspan.h>
#include <stdlib.h>
#include <time.h>

#define CALL(name, category, peer, bytes) RANKSPAN_END(RANKSPAN_BEGIN_OPERATION(name, category, peer, bytes))

static int number(const char *variable, int otherwise) {
    return getenv(variable) ? atoi(getenv(variable)) : otherwise;
}

int main(int argc, char **argv) {
    int rank = number("RANKSPAN_RANK", 0), ranks = number("RANKSPAN_WORLD_SIZE", 8);
    long long period = argc > 2 ? 1000000000 / atoi(argv[2]) : 0, start = number("START", 0) * 1000000000LL;
    for (int step = 0; step < atoi(argv[1]); step++) {
        if (argc > 3 && step == atoi(argv[3])) start += 9 * period;
        long long due = start + step * period;
        if (period) clock_nanosleep(CLOCK_REALTIME, TIMER_ABSTIME, &(struct timespec){due / 1000000000, due % 1000000000}, NULL);
        for (int turn = 0; turn < 20; turn++) {
            int peer = (rank + 1 + turn % 6) % ranks, bytes = 64 << turn % 8;
            CALL("irecv", "p2p", peer, bytes);
            CALL("send", "p2p", peer, bytes);
            CALL("wait", "sync", peer, bytes);
            CALL("irecv", "p2p", peer, bytes);
            CALL("isend", "p2p", peer, bytes);
            CALL("waitall", "sync", peer, bytes);
            CALL("put", "put", peer, bytes);
            CALL("get", "get", peer, bytes);
            CALL("bcast", "collective", -1, 8);
            CALL("allreduce", "collective", -1, 8);
        }
        rankspan_step();
    }
    return 0;
}
