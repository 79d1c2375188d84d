program regions
  use, intrinsic :: iso_fortran_env, only: int64
  use rankspan
  implicit none
  type(rankspan_region) :: outer

  outer = rankspan_begin("outer   ")
  call rankspan_end(rankspan_begin("halo", "put", 2, 512_int64))
  call rankspan_end(outer)
  call rankspan_step()
  call rankspan_count("cells", 3_int64)
  if (.not. rankspan_set_mask(rankspan_stats_mask, "-lock")) error stop 1
  if (rankspan_get_mask(rankspan_stats_mask) /= "-lock") error stop 2
end program
