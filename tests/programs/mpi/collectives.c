/* Collectives, windows and files on 3 ranks. See messages.c for the comments. */
#include <mpi.h>

#define W MPI_COMM_WORLD
#define IGNORE MPI_STATUS_IGNORE
/* What MPI ignores, the probe must not look at. */
#define JUNK -7, MPI_DATATYPE_NULL
static int rank, out[64], in[64], counts[] = {1, 2, 3}, offsets[] = {0, 8, 16};

static void blocking(void) {
    int mine[] = {rank + 1, rank + 1, rank + 1}, sums[] = {rank + 1, rank + 2, rank + 3};
    MPI_Datatype types[] = {MPI_INT, MPI_INT, MPI_INT};
    int bytes[] = {0, 32, 64};
    MPI_Bcast(in, 5, MPI_INT, 2, W); // = 0: 2 - 20 0; 2: 2 - 20 0
    MPI_Reduce(out, in, 2, MPI_INT, MPI_SUM, 1, W); // = 0: 1 - 8 0
    MPI_Scan(out, in, 2, MPI_INT, MPI_SUM, W); // = 0: - - 8 0
    MPI_Reduce_scatter(out, in, counts, MPI_INT, MPI_SUM, W); // = 0: - - 24 0
    if (rank == 0) MPI_Gather(MPI_IN_PLACE, JUNK, in, 2, MPI_INT, 0, W); // = 0: 0 - 8 0
    else MPI_Gather(out, 2, MPI_INT, 0, JUNK, 0, W); // = 1: 0 - 8 0
    if (rank == 0) MPI_Scatterv(out, counts, offsets, MPI_INT, MPI_IN_PLACE, JUNK, 0, W); // = 0: 0 - 24 0
    else MPI_Scatterv(0, 0, 0, MPI_DATATYPE_NULL, in, rank + 1, MPI_INT, 0, W); // = 2: 0 - 12 0
    MPI_Alltoallv(out, counts, offsets, MPI_INT, in, mine, offsets, MPI_INT, W); // = 2: - - 24 0
    MPI_Alltoallv(MPI_IN_PLACE, 0, 0, MPI_DATATYPE_NULL, in, sums, offsets, MPI_INT, W); // = 1: - - 36 0
    MPI_Alltoallw(out, counts, bytes, types, in, mine, bytes, types, W); // = 1: - - 24 0
    MPI_Allreduce(out, in, 0, MPI_INT, MPI_SUM, W); // = 0: - - 0 0
    MPI_Barrier(MPI_COMM_SELF);
    /* Only these end steps. */
    MPI_Allreduce(MPI_IN_PLACE, in, 3, MPI_INT, MPI_SUM, W); // = 0: - - 12 0
    MPI_Allgatherv(MPI_IN_PLACE, JUNK, in, counts, offsets, MPI_INT, W); // = 0: - - 4 0; 2: - - 12 0
    MPI_Alltoall(MPI_IN_PLACE, JUNK, in, 2, MPI_INT, W); // = 0: - - 24 0
    MPI_Barrier(W); // = 0: - - - 0
}

static void immediate_and_neighbours(void) {
    MPI_Request r;
    MPI_Comm line;
    MPI_Ibcast(in, 4, MPI_INT, 0, W, &r); // = 0: 0 - 16 0; 1: 0 - - 0
    MPI_Wait(&r, IGNORE); // = 0: - - - 0; 1: - - 16 0
    MPI_Ibarrier(W, &r);
    MPI_Wait(&r, IGNORE);
    MPI_Cart_create(W, 1, (int[]){3}, (int[]){0}, 0, &line);
    MPI_Neighbor_alltoall(out, 2, MPI_INT, in, 2, MPI_INT, line); // = 0: - - 8 0; 1: - - 16 0
    MPI_Comm_free(&line);
}

static void windows(void) {
    MPI_Comm reversed;
    MPI_Win window;
    MPI_Request r;
    int *base;
    MPI_Comm_split(W, 0, -rank, &reversed);
    MPI_Win_allocate(256, 4, MPI_INFO_NULL, reversed, &base, &window); // = 0: - - - 0
#ifndef I_MPI_VERSION /* Intel MPI crashes, traced or not, if a window outlives its communicator. */
    MPI_Comm_free(&reversed);
#endif
    MPI_Win_fence(0, window);
    if (rank == 0) {
        MPI_Put(out, 3, MPI_INT, 0, 0, 3, MPI_INT, window); // = 0: 2 - 12 0
        MPI_Get(in, 2, MPI_INT, 1, 0, 2, MPI_INT, window); // = 0: 1 - 8 0
        MPI_Put(out, 3, MPI_INT, MPI_PROC_NULL, 0, 3, MPI_INT, window); // = 0: - - - 0
    }
    MPI_Win_fence(MPI_MODE_NOSUCCEED, window);
    if (rank == 1) {
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 2, 0, window); // = 1: 0 - - 0
        MPI_Accumulate(out, 4, MPI_INT, 2, 0, 4, MPI_INT, MPI_SUM, window); // = 1: 0 - 16 0
        MPI_Get_accumulate(0, 0, MPI_DATATYPE_NULL, in, 2, MPI_INT, 2, 0, 2, MPI_INT, MPI_NO_OP, window); // = 1: 0 - 8 0
        MPI_Fetch_and_op(out, in + 2, MPI_INT, 2, 8, MPI_SUM, window); // = 1: 0 - 4 0
        MPI_Compare_and_swap(out, out + 1, in + 3, MPI_INT, 2, 9, window); // = 1: 0 - 4 0
        MPI_Rget(in + 4, 5, MPI_INT, 2, 20, 5, MPI_INT, window, &r);
        MPI_Wait(&r, IGNORE); // = 1: 0 - 20 0
        MPI_Win_unlock(2, window); // = 1: 0 - - 0
    }
    MPI_Win_free(&window);
}

static void files(void) {
    MPI_File file;
    MPI_File_open(W, "scratch", MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, &file); // = 0: - - - 0
    MPI_File_write_at_all(file, 16 * rank, out, 4, MPI_INT, IGNORE); // = 0: - - 16 0
    MPI_File_close(&file);
    MPI_File_open(W, "scratch", MPI_MODE_RDONLY, MPI_INFO_NULL, &file);
    MPI_File_read_at(file, 40, in, 64, MPI_INT, IGNORE); // = 0: - - 8 0
    MPI_File_close(&file);
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(W, &rank);
    blocking();
    immediate_and_neighbours();
    windows();
    files();
    return MPI_Finalize();
}
