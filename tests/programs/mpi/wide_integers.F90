! Calls on 2 ranks whose arrays, statuses and datatypes change with -ilp64. See messages.c for the comments.
program wide_integers
  implicit none
  include 'mpif.h'
  integer :: error, rank, i, out(4), in(4, 40), requests(40), counts(2), offsets(2), status(MPI_STATUS_SIZE)
  call MPI_Init(error)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, error)
  out = 2**40 + rank
  do i = 1, 40
    call MPI_Irecv(in(1, i), 4, MPI_INTEGER, 1 - rank, i, MPI_COMM_WORLD, requests(i), error)
    call MPI_Send(out, 3, MPI_INTEGER, 1 - rank, i, MPI_COMM_WORLD, error) ! = 0: 1 40 24 0
  end do
  call MPI_Waitall(40, requests, MPI_STATUSES_IGNORE, error) ! = 1: - - 960 40
  call MPI_Sendrecv(out, 2, MPI_INTEGER, 1 - rank, 7, in, 4, MPI_INTEGER, MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, status, error) ! = 0: 1 7 16 1
  counts = [1, 2]
  offsets = [0, 1]
  call MPI_Allgatherv(out, rank + 1, MPI_INTEGER, in, counts, offsets, MPI_INTEGER, MPI_COMM_WORLD, error) ! = 1: - - 16 0
  if (rank == 0) print *, in(1:3, 1), status(MPI_TAG), error
  call MPI_Finalize(error)
end program
