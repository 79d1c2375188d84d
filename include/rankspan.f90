! rankspan.h for Fortran. Compile it with the program, since module files differ between compilers:
!
!     gfortran $(rankspan libs folder)/rankspan.f90 app.f90 $(rankspan libs)
!
! Trailing blanks are no part of a name.
module rankspan
  use, intrinsic :: iso_c_binding, only: c_char, c_int, c_int64_t, c_null_char, c_size_t
  implicit none
  private
  public :: rankspan_begin, rankspan_end, rankspan_count, rankspan_step
  public :: rankspan_set_mask, rankspan_get_mask

  type, public :: rankspan_region
    private
    integer(c_int64_t) :: id = 0
  end type

  integer, parameter, public :: rankspan_mask = 0, rankspan_stats_mask = 1

  interface
    integer(c_int64_t) function c_begin(name, category, peer, bytes) bind(c, name="rankspan_begin_operation")
      import
      character(kind=c_char), intent(in) :: name(*), category(*)
      integer(c_int), value :: peer
      integer(c_int64_t), value :: bytes
    end function

    subroutine c_end(region) bind(c, name="rankspan_end")
      import
      integer(c_int64_t), value :: region
    end subroutine

    subroutine c_count(name, amount) bind(c, name="rankspan_count")
      import
      character(kind=c_char), intent(in) :: name(*)
      integer(c_int64_t), value :: amount
    end subroutine

    subroutine rankspan_step() bind(c, name="rankspan_step")
    end subroutine

    integer(c_int) function c_set_mask(which, mask) bind(c, name="rankspan_set_mask")
      import
      integer(c_int), value :: which
      character(kind=c_char), intent(in) :: mask(*)
    end function

    integer(c_int) function c_get_mask(which, mask, room) bind(c, name="rankspan_get_mask")
      import
      integer(c_int), value :: which
      character(kind=c_char), intent(out) :: mask(*)
      integer(c_size_t), value :: room
    end function
  end interface

contains

  ! With a category, it begins an operation of a runtime.
  type(rankspan_region) function rankspan_begin(name, category, peer, bytes) result(region)
    character(*), intent(in) :: name
    character(*), intent(in), optional :: category
    integer, intent(in), optional :: peer
    integer(c_int64_t), intent(in), optional :: bytes
    integer(c_int) :: c_peer
    integer(c_int64_t) :: c_bytes

    c_peer = -1
    c_bytes = -1
    if (present(peer)) c_peer = int(peer, c_int)
    if (present(bytes)) c_bytes = bytes
    if (present(category)) then
      region%id = c_begin(terminated(name), terminated(category), c_peer, c_bytes)
    else
      region%id = c_begin(terminated(name), c_null_char, c_peer, c_bytes)
    end if
  end function

  subroutine rankspan_end(region)
    type(rankspan_region), intent(in) :: region
    call c_end(region%id)
  end subroutine

  ! The amount must not be negative.
  subroutine rankspan_count(name, amount)
    character(*), intent(in) :: name
    integer(c_int64_t), intent(in) :: amount
    call c_count(terminated(name), amount)
  end subroutine

  ! False for a mask that is refused.
  logical function rankspan_set_mask(which, mask)
    integer, intent(in) :: which
    character(*), intent(in) :: mask
    rankspan_set_mask = c_set_mask(int(which, c_int), terminated(mask)) == 0
  end function

  function rankspan_get_mask(which) result(mask)
    integer, intent(in) :: which
    character(:), allocatable :: mask
    character(1024, c_char) :: room
    integer :: length
    length = c_get_mask(int(which, c_int), room, len(room, c_size_t))
    mask = room(:max(length, 0))
  end function

  pure function terminated(text)
    character(*), intent(in) :: text
    character(len_trim(text) + 1, c_char) :: terminated
    terminated = trim(text) // c_null_char
  end function
end module
