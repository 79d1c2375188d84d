#include <mpi.h>
#include <rankspan.h>

int main(void) {
    rankspan_region whole = rankspan_begin("whole");
    MPI_Init(NULL, NULL);
    rankspan_end(whole);
    for (int i = 0; i < 5; i++) {
        if (i == 2) rankspan_set_mask(RANKSPAN_MASK, "-barrier");
        MPI_Barrier(MPI_COMM_WORLD);
    }
    return MPI_Finalize();
}
