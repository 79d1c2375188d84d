// Four threads on each of 2 ranks exchange messages at once, each with a tag and a size of its own.
#include <mpi.h>

#include <cassert>
#include <thread>
#include <vector>

namespace grid {
template <int Rounds>
void exchange(int other, int thread) {
    int out[8] = {}, in[8];
    for (int round = 0; round < Rounds; round++) {
        MPI_Request requests[2];
        MPI_Status statuses[2];
        MPI_Irecv(in, 8, MPI_INT, MPI_ANY_SOURCE, thread, MPI_COMM_WORLD, &requests[0]);
        MPI_Isend(out, thread + 1, MPI_INT, other, thread, MPI_COMM_WORLD, &requests[1]);
        MPI_Waitall(2, requests, statuses);
    }
}
}  // namespace grid

int main(int argc, char **argv) {
    int provided, rank;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &provided);
    assert(provided == MPI_THREAD_MULTIPLE);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    std::vector<std::thread> threads;
    for (int thread = 0; thread < 4; thread++) threads.emplace_back(grid::exchange<25>, 1 - rank, thread);
    for (auto &thread : threads) thread.join();
    return MPI_Finalize();
}
