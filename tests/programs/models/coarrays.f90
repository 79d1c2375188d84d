! Coarrays on two images. A comment `= RANK: PEER BYTES` says what the span of its line must hold.
! With `hang` image 2 waits for an event that never comes, and with `stop` and `error` it ends that way.
program images
  use iso_fortran_env
  implicit none
  type(event_type) :: event[*]
  type(lock_type) :: guard[*]
  integer(atomic_int_kind) :: counter[*]
  real(8) :: field(10, 4)[*], own(10), total(3)
  integer :: me, other, turn
  character(8) :: fault

  call get_command_argument(1, fault)
  me = this_image()
  other = 3 - me
  own = me
  counter = 0
  if (fault == 'hang' .and. me == 2) event wait (event) ! forever
  if (fault == 'error' .and. me == 2) error stop 3
  sync all ! barrier
  do turn = 1, 7
    field(:, 1)[other] = own ! = 0: 1 80; 1: 0 80
  end do
  field(:, 2:3)[other] = 9d0 ! = 0: 1 160
  sync images (other) ! = 1: 0 -
  own(1:4) = field(1:4, 1)[other] ! = 0: 1 32
  if (nint(own(4)) /= me .or. nint(field(10, 3)) /= 9) error stop 9
  call atomic_add(counter[1], 1) ! = 1: 0 4
  lock (guard[1]) ! = 1: 0 -
  unlock (guard[1])
  event post (event[other]) ! = 0: 1 -
  event wait (event)
  total = me
  call co_sum(total) ! = 0: - 24
  call co_broadcast(own, 2) ! = 0: 1 80
  if (nint(total(3)) /= 3 .or. nint(own(10)) /= 2) error stop 9
  if (fault == 'stop') stop
end program
