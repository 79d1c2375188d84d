/* Point-to-point on 3 ranks. A comment "= RANK: PEER TAG BYTES LINKS" says what a line's span must have. */
#include <assert.h>
#include <mpi.h>

#define W MPI_COMM_WORLD
#define IGNORE MPI_STATUS_IGNORE
static int rank, out[64], in[64];

static void modes(void) {
    static char space[4096];
    MPI_Request r[4];
    MPI_Status s[4];
    MPI_Buffer_attach(space, sizeof space);
    if (rank == 0) {
        MPI_Send(out, 3, MPI_INT, 1, 7, W); // = 0: 1 7 12 0
        MPI_Ssend(out, 1, MPI_DOUBLE, 1, 8, W); // = 0: 1 8 8 0
        MPI_Bsend(out, 0, MPI_INT, 1, 9, W); // = 0: 1 9 0 0
        MPI_Isend(out, 1, MPI_INT, 2, 1, W, r); // = 0: 2 1 4 0
        MPI_Isend(out, 2, MPI_INT, 2, 1, W, r + 1); // = 0: 2 1 8 0
        MPI_Issend(out, 3, MPI_INT, 2, 2, W, r + 2); // = 0: 2 2 12 0
        MPI_Waitall(3, r, s); // = 0: - - - 0
    } else if (rank == 1) {
        MPI_Recv(in, 64, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, W, IGNORE); // = 1: 0 7 12 1
        MPI_Probe(MPI_ANY_SOURCE, 8, W, IGNORE); // = 1: 0 8 - 0
        MPI_Irecv(in, 9, MPI_DOUBLE, MPI_ANY_SOURCE, 8, W, r); // = 1: - 8 - 0
        MPI_Wait(r, IGNORE); // = 1: 0 8 8 1
        MPI_Recv(in, 64, MPI_INT, 0, MPI_ANY_TAG, W, s); // = 1: 0 9 0 1
        assert(s->MPI_TAG == 9 && s->MPI_SOURCE == 0);
    } else {
        /* Completed in another order than they were posted in. */
        MPI_Irecv(in, 9, MPI_INT, 0, 1, W, r + 2);
        MPI_Irecv(in + 9, 9, MPI_INT, 0, 1, W, r + 1);
        MPI_Irecv(in + 18, 9, MPI_INT, 0, 2, W, r);
        MPI_Status *volatile none = MPI_STATUSES_IGNORE;
        MPI_Waitall(3, r, none); // = 2: - - 24 3
    }
    MPI_Barrier(W);
    int right = (rank + 1) % 3, left = (rank + 2) % 3;
    MPI_Sendrecv(out, rank + 1, MPI_INT, right, 3, in, 9, MPI_INT, left, 3, W, IGNORE); // = 0: 1 3 4 1; 2: 0 3 12 1
    MPI_Sendrecv_replace(in, 2, MPI_INT, right, 4, MPI_ANY_SOURCE, 4, W, s); // = 1: 2 4 8 1
    MPI_Barrier(W);
}

static void completions(void) {
    MPI_Request r[2] = {MPI_REQUEST_NULL, MPI_REQUEST_NULL};
    MPI_Status s[2];
    MPI_Message message;
    int done, index, indices[2];
    if (rank == 0) {
        for (int tag = 1; tag <= 8; tag++) MPI_Send(out, tag, MPI_INT, 1, tag, W);
    } else if (rank == 1) {
        MPI_Irecv(in, 9, MPI_INT, 0, 1, W, r + 1);
        MPI_Waitany(2, r, &index, IGNORE); // = 1: 0 1 4 1
        MPI_Irecv(in, 9, MPI_INT, 0, 2, W, r + 1);
        MPI_Waitsome(2, r, &done, indices, s); // = 1: 0 2 8 1
        MPI_Irecv(in, 9, MPI_INT, 0, 3, W, r + 1);
        do MPI_Test(r + 1, &done, IGNORE); while (!done); // = 1: 0 3 12 1
        MPI_Irecv(in, 9, MPI_INT, 0, 4, W, r + 1);
        do MPI_Testany(2, r, &index, &done, IGNORE); while (!done); // = 1: 0 4 16 1
        MPI_Irecv(in, 9, MPI_INT, 0, 5, W, r + 1);
        do MPI_Testsome(2, r, &done, indices, s); while (!done); // = 1: 0 5 20 1
        MPI_Irecv(in, 9, MPI_INT, 0, 6, W, r + 1);
        do MPI_Testall(2, r, &done, s); while (!done); // = 1: 0 6 24 1
        MPI_Mprobe(MPI_ANY_SOURCE, 7, W, &message, IGNORE); // = 1: 0 7 - 0
        MPI_Mrecv(in, 9, MPI_INT, &message, IGNORE); // = 1: 0 7 28 1
        do MPI_Improbe(0, MPI_ANY_TAG, W, &done, &message, IGNORE); while (!done); // = 1: 0 8 - 0
        MPI_Imrecv(in, 9, MPI_INT, &message, r);
        MPI_Wait(r, s); // = 1: 0 8 32 1
        MPI_Waitany(2, r, &index, IGNORE); // = 1: - - - 0
        MPI_Iprobe(2, 0, W, &done, IGNORE); // = 1: - - - 0
    }
    MPI_Barrier(W);
}

static void persistent(void) {
    MPI_Request r[2];
    MPI_Status s[2];
    MPI_Send_init(out, 5, MPI_INT, (rank + 1) % 3, 5, W, r); // = 0: 1 5 - 0
    MPI_Recv_init(in, 9, MPI_INT, (rank + 2) % 3, MPI_ANY_TAG, W, r + 1); // = 0: 2 - - 0
    for (int round = 0; round < 3; round++) {
        MPI_Startall(2, r); // = 0: 1 5 20 0
        MPI_Waitall(2, r, s); // = 0: 2 5 20 1
    }
    MPI_Wait(r + 1, IGNORE); // = 0: - - - 0
    MPI_Request_free(r);
    MPI_Request_free(r + 1);
    MPI_Barrier(W);
}

static void corners(void) {
    MPI_Request r;
    MPI_Datatype type;
    MPI_Send(out, 9, MPI_INT, MPI_PROC_NULL, 1, W); // = 0: - - - 0
    MPI_Recv(in, 9, MPI_INT, MPI_PROC_NULL, 1, W, IGNORE); // = 0: - - - 0
    MPI_Sendrecv(out, 2, MPI_INT, rank ? MPI_PROC_NULL : 1, 1, in, 9, MPI_INT, rank == 1 ? 0 : MPI_PROC_NULL, 1, W, IGNORE); // = 0: 1 1 8 0; 1: 0 1 8 1; 2: - - - 0
    MPI_Irecv(in, 9, MPI_INT, 1, 99, W, &r);
    MPI_Cancel(&r);
    MPI_Wait(&r, IGNORE); // = 0: - - - 0
    /* The second type gets the first one's handle. */
    for (int blocks = 2; blocks <= 3; blocks++) {
        MPI_Type_vector(blocks, 2, 5, MPI_INT, &type);
        MPI_Type_commit(&type);
        if (rank == 0) {
            MPI_Isend(out, 1, type, 2, 6, W, &r); // = 0: 2 6 24 0
            MPI_Request_free(&r);
        }
        MPI_Type_free(&type);
        if (rank == 2) MPI_Recv(in, 64, MPI_INT, 0, 6, W, IGNORE); // = 2: 0 6 24 1
    }
    MPI_Barrier(W);
}

static void communicators(void) {
    MPI_Comm comm, inter, copy;
    MPI_Request r;
    /* The second has the first one's handle, and the opposite order. */
    for (int key = 1; key >= -1; key -= 2) {
        MPI_Comm_split(W, 0, key * rank, &comm);
        MPI_Sendrecv(out, 1, MPI_INT, rank == 1 ? 0 : MPI_PROC_NULL, 1, in, 1, MPI_INT, rank == 1 - key ? 1 : MPI_PROC_NULL, 1, comm, IGNORE); // = 1: 2 1 4 0; 2: 1 1 4 1
        MPI_Comm_free(&comm);
    }
    MPI_Comm_split(W, rank > 0, -rank, &comm);
    MPI_Intercomm_create(comm, 0, W, rank ? 0 : 2, 5, &inter);
    if (rank == 0) MPI_Send(out, 4, MPI_INT, 1, 2, inter); // = 0: 1 2 16 0
    if (rank == 1) MPI_Recv(in, 9, MPI_INT, MPI_ANY_SOURCE, 2, inter, IGNORE); // = 1: 0 2 16 1
    MPI_Bcast(in, 2, MPI_INT, rank == 0 ? 0 : rank == 2 ? MPI_ROOT : MPI_PROC_NULL, inter); // = 0: 2 - 8 0; 1: - - - 0; 2: - - 8 0
    MPI_Comm_idup(W, &copy, &r);
    MPI_Wait(&r, IGNORE);
    if (rank == 2) MPI_Send(out, 1, MPI_INT, 0, 3, copy);
    if (rank == 0) MPI_Recv(in, 1, MPI_INT, 2, 3, copy, IGNORE); // = 0: 2 3 4 1
    MPI_Barrier(copy);
}

static void errors(void) {
    MPI_Comm_set_errhandler(W, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    assert(MPI_Send(out, 1, MPI_INT, 99, 0, W)); // = 0: MPI_ERR_RANK
    assert(MPI_Send(out, 1, MPI_DATATYPE_NULL, 0, 0, W)); // = 0: MPI_ERR_TYPE
    assert(MPI_Barrier(MPI_COMM_NULL)); // = 0: MPI_ERR_COMM
    if (rank == 0) MPI_Send(out, 9, MPI_INT, 1, 1, W);
    if (rank == 1) assert(MPI_Recv(in, 1, MPI_INT, 0, 1, W, IGNORE)); // = 1: MPI_ERR_TRUNCATE
    MPI_Barrier(W);
    if (rank == 0) MPI_Send(out, 2, MPI_INT, 1, 1, W);
    if (rank == 1) MPI_Recv(in, 9, MPI_INT, 0, 1, W, IGNORE); // = 1: 0 1 8 1
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv); // = 2: - - - 0
    MPI_Comm_rank(W, &rank);
    modes();
    completions();
    persistent();
    corners();
    communicators();
    errors();
    return MPI_Finalize(); // = 2: - - - 0
}
