/* Rank 1 is late, and the other waits inside PETSc. */
#include <petscvec.h>
#include <unistd.h>

static PetscReal residual(Vec vector) {
    PetscReal norm;
    VecNorm(vector, NORM_2, &norm); // barrier
    return norm;
}

int main(int argc, char **argv) {
    Vec vector;
    PetscInitialize(&argc, &argv, NULL, NULL);
    int rank;
    MPI_Comm_rank(PETSC_COMM_WORLD, &rank);
    VecCreateMPI(PETSC_COMM_WORLD, 1000, PETSC_DETERMINE, &vector);
    for (int step = 0; step < 60; step++) {
        if (rank == 1) usleep(30000);
        PetscScalar *values;
        VecGetArray(vector, &values);
        values[0] = step;
        VecRestoreArray(vector, &values);
        residual(vector);
    }
    VecDestroy(&vector);
    return PetscFinalize();
}
