! Image 2 is late in a module's procedure, and the other waits in the coarray runtime.
module physics
  implicit none
  real(8), volatile :: total = 0
contains
  subroutine radiation(turns)
    integer, intent(in) :: turns
    integer :: turn
    do turn = 1, turns
      total = total + turn
    end do
  end subroutine
end module

program climate
  use physics
  implicit none
  integer :: step, own
  do step = 1, 80
    if (this_image() == 2) call radiation(10000000)
    own = 1
    call co_sum(own) ! barrier
  end do
end program
