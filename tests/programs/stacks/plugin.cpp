// A library that is loaded late, by a thread that starts late.
#include <ctime>

namespace mesh {
template <typename Number> struct Grid {
    __attribute__((noinline)) void refine(Number turns) {
        for (volatile Number turn = 0; turn < turns; turn = turn + 1) {
        }
    }
};
} // namespace mesh

extern "C" void plugin_work() {
    for (timespec used{}; used.tv_sec < 2; clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used)) mesh::Grid<long>().refine(1000000);
}
