! Coarrays on two images: coarrays late|hang [fixed]
program images
  use iso_fortran_env
  implicit none
  type(event_type) :: event[*]
  real(8) :: halo(256)[*], own(256) = 0
  integer :: step, turns
  character(8) :: fault

  call get_command_argument(1, fault)
  if (fault == 'hang' .and. this_image() == 2) event wait (event)
  turns = merge(50000000, 10000000, this_image() == 2)
  if (command_argument_count() > 1) turns = 30000000
  do step = 1, 100
    call assemble()
    halo(:)[3 - this_image()] = own
    sync all
  end do
contains
  subroutine assemble()
    integer, volatile :: count
    integer :: turn
    count = 0
    do turn = 1, turns
      count = count + 1
    end do
  end subroutine
end program
