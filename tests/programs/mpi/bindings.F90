! The same calls on 3 ranks through each binding: -DF08, -DMODULE, or else mpif.h. See messages.c for the comments.
#if defined(F08)
#define BINDING use mpi_f08
#define HANDLE(kind) type(kind)
#define ERROR
#elif defined(MODULE)
#define BINDING use mpi
#else
#define BINDING include 'mpif.h'
#endif
#ifndef HANDLE
#define HANDLE(kind) integer
#define ERROR , error
#endif

module halo
contains
  subroutine swap(error)
    BINDING
    integer :: error, rank, which, out(16), in(16), counts(3), offsets(3)
    HANDLE(MPI_Request) :: requests(2)
    HANDLE(MPI_Comm) :: reversed
    HANDLE(MPI_File) :: file
    out = 0
    call MPI_Comm_rank(MPI_COMM_WORLD, rank, error)
    call MPI_Comm_split(MPI_COMM_WORLD, 0, -rank, reversed ERROR) ! = 0: - - - 0
    if (rank == 0) then
      call MPI_Send(out, 3, MPI_INTEGER, 0, 7, reversed ERROR) ! = 0: 2 7 12 0
      call MPI_Send(out, 4, MPI_INTEGER, 1, 8, reversed ERROR)
      call MPI_Send(out, 5, MPI_INTEGER, 1, 9, reversed ERROR)
    else if (rank == 2) then
      call MPI_Recv(in, 16, MPI_INTEGER, MPI_ANY_SOURCE, MPI_ANY_TAG, reversed, MPI_STATUS_IGNORE ERROR) ! = 2: 0 7 12 1
    else
      requests(1) = MPI_REQUEST_NULL
      call MPI_Irecv(in, 16, MPI_INTEGER, MPI_ANY_SOURCE, 8, reversed, requests(2) ERROR) ! = 1: - 8 - 0
      call MPI_Waitany(2, requests, which, MPI_STATUS_IGNORE ERROR) ! = 1: 0 8 16 1
      call MPI_Irecv(in, 16, MPI_INTEGER, 2, MPI_ANY_TAG, reversed, requests(2) ERROR)
      call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE ERROR) ! = 1: 0 9 20 1
    end if
    counts = 2
    offsets = [0, 2, 4]
    call MPI_Alltoallv(MPI_IN_PLACE, offsets, offsets, MPI_DATATYPE_NULL, in, counts, offsets, MPI_INTEGER, reversed ERROR) ! = 0: - - 24 0
    call MPI_File_open(reversed, 'named in Fortran', MPI_MODE_CREATE + MPI_MODE_WRONLY, MPI_INFO_NULL, file ERROR)
    call MPI_File_close(file ERROR)
    call MPI_Allreduce(out, in, 2, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD ERROR) ! = 0: - - 8 0
    call MPI_Comm_set_errhandler(reversed, MPI_ERRORS_RETURN ERROR)
    call MPI_Send(out, 1, MPI_INTEGER, 99, 0, reversed ERROR) ! = 0: MPI_ERR_RANK
  end subroutine
end module

program bindings
  use halo
  BINDING
  integer :: error
  call MPI_Init(error)
  call swap(error)
  call MPI_Barrier(MPI_COMM_WORLD ERROR) ! = 1: - - - 0
  call MPI_Finalize(error)
end program
