/* What MPI 4 added, on 3 ranks and without MPI_Init. See messages.c for the comments. */
#include <mpi.h>

int main(void) {
    static int out[64], in[64];
    MPI_Session session;
    MPI_Group group;
    MPI_Comm comm;
    MPI_Request r;
    int rank;
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session); // = 1: - - - 0
    MPI_Group_from_session_pset(session, "mpi://WORLD", &group);
    MPI_Comm_create_from_group(group, "test", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
    MPI_Group_free(&group);
    MPI_Comm_rank(comm, &rank);

    if (rank == 0) MPI_Send_c(out, 6, MPI_INT, 2, 1, comm); // = 0: 2 1 24 0
    if (rank == 2) MPI_Recv_c(in, 64, MPI_INT, 0, 1, comm, MPI_STATUS_IGNORE); // = 2: 0 1 24 1
    MPI_Allgatherv_c(out, rank + 1, MPI_INT, in, (MPI_Count[]){1, 2, 3}, (MPI_Aint[]){0, 8, 16}, MPI_INT, comm); // = 2: - - 12 0

    MPI_Allreduce_init(out, in, 3, MPI_INT, MPI_SUM, comm, MPI_INFO_NULL, &r); // = 0: - - - 0
    MPI_Start(&r); // = 0: - - 12 0
    MPI_Wait(&r, MPI_STATUS_IGNORE); // = 0: - - 12 0
    MPI_Request_free(&r);

    if (rank < 2) {
        if (rank == 0) MPI_Psend_init(out, 2, 4, MPI_INT, 1, 5, comm, MPI_INFO_NULL, &r);
        else MPI_Precv_init(in, 2, 4, MPI_INT, 0, 5, comm, MPI_INFO_NULL, &r);
        MPI_Start(&r); // = 0: 1 5 32 0
        if (rank == 0) MPI_Pready_range(0, 1, r);
        MPI_Wait(&r, MPI_STATUS_IGNORE); // = 1: 0 5 32 0
        MPI_Request_free(&r);
    }
    MPI_Barrier(comm);
    MPI_Comm_free(&comm);
    return MPI_Session_finalize(&session); // = 1: - - - 0
}
