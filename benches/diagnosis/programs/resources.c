/* Poor use of cores, files and memory. Some of these faults lie in how the program is started. */
#include "cases.h"
#include <fcntl.h>
#include <stdio.h>
#include <string.h>

static char data[1 << 23];

static void divided_work(void) {
    STEPS(100) {
        compute(24.0 / ranks);
        sum_up();
    }
}

static void sleeping(void) {
    STEPS(100) {
        compute(8);
        if (!is_fixed) usleep(12000);
        sum_up();
    }
}

static void in_threads(double serial, double first, double second) {
    STEPS(50) {
        compute(serial);
#pragma omp parallel for num_threads(2)
        for (int thread = 0; thread < 2; thread++) compute(thread == 0 ? first : second);
        sum_up();
    }
}

static void two_threads(void) { in_threads(0, 20, 20); }

static void serial_section(void) { is_fixed ? in_threads(0, 25, 25) : in_threads(30, 10, 10); }

static void uneven_threads(void) { is_fixed ? in_threads(0, 24, 24) : in_threads(0, 8, 40); }

static int open_own_file(void) {
    char name[32];
    snprintf(name, sizeof name, "data.%d", rank);
    return open(name, O_WRONLY | O_CREAT | O_TRUNC, 0600);
}

static void one_rank_writes(void) {
    int file = open_own_file();
    STEPS(60) {
        compute(15);
        if (rank == 0 && !is_fixed && (pwrite(file, data, sizeof data, 0) < 0 || fsync(file) < 0)) abort();
        sum_up();
    }
}

static void tiny_writes(void) {
    int file = open_own_file();
    STEPS(100) {
        compute(10);
        for (int turn = 0; turn < (is_fixed ? 1 : 8000); turn++)
            if (write(file, data, is_fixed ? 64000 : 8) < 0) abort();
        sum_up();
    }
}

/* Each step has this many writes of this size. A communicator of one rank gives independent ones. */
static void write_through_mpi(MPI_Comm writers, int writes, int bytes) {
    MPI_File file;
    MPI_File_open(writers, "data", MPI_MODE_CREATE | MPI_MODE_WRONLY, MPI_INFO_NULL, &file);
    STEPS(100) {
        compute(10);
        for (int turn = 0; turn < writes; turn++) {
            MPI_Offset place = (MPI_Offset)(rank * writes + turn) * bytes;
            if (writers == WORLD) MPI_File_write_at_all(file, place, data, bytes, MPI_CHAR, MPI_STATUS_IGNORE);
            if (writers != WORLD) MPI_File_write_at(file, place, data, bytes, MPI_CHAR, MPI_STATUS_IGNORE);
        }
        sum_up();
    }
    MPI_File_close(&file);
}

static void one_rank_in_mpi_io(void) { write_through_mpi(MPI_COMM_SELF, rank == 1 && !is_fixed ? 4 : 0, sizeof data); }

static void collective_writes(void) { write_through_mpi(WORLD, is_fixed ? 0 : 2, sizeof data); }

static void tiny_writes_through_mpi(void) {
    write_through_mpi(MPI_COMM_SELF, is_fixed ? 1 : 2000, is_fixed ? 16000 : 8);
}

static void leak(void) {
    STEPS(250) {
        char *volatile lost = malloc(1 << 20);
        memset(lost, 1, 1 << 20);
        compute(10);
        sum_up();
    }
}

const struct program resources[] = {
    {"divided_work", divided_work},
    {"long_start", divided_work},
    {"sleeping", sleeping},
    {"two_threads", two_threads},
    {"serial_section", serial_section},
    {"uneven_threads", uneven_threads},
    {"one_rank_writes", one_rank_writes},
    {"tiny_writes", tiny_writes},
    {"one_rank_in_mpi_io", one_rank_in_mpi_io},
    {"collective_writes", collective_writes},
    {"tiny_writes_through_mpi", tiny_writes_through_mpi},
    {"leak", leak},
    {NULL, NULL},
};
