! One program for each of Fortran's three bindings. Of the three orders of its sum, only (a + b) + c gives 1.
program sums
#if defined(WITH_MODULE)
  use mpi
#elif defined(WITH_F08)
  use mpi_f08
#endif
  implicit none
#if defined(WITH_HEADER)
  include 'mpif.h'
#endif
#if defined(WITH_F08)
  type(MPI_Request) :: request
#else
  integer :: request
#endif
  double precision, parameter :: terms(0:2) = [1d17, -1d17, 1d0]
  double precision :: values(100000), least(2)
  double precision, asynchronous :: later(3)
  logical :: any_is_last
  integer :: rank, error

  call MPI_Init(error)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, error)
  values = terms(rank)
  call MPI_Allreduce(MPI_IN_PLACE, values, size(values), MPI_DOUBLE_PRECISION, MPI_SUM, MPI_COMM_WORLD, error)
  if (any(values /= 1)) error stop 'the sum'

  later = terms(rank)
  call MPI_Iallreduce(MPI_IN_PLACE, later, size(later), MPI_DOUBLE_PRECISION, MPI_SUM, MPI_COMM_WORLD, request, error)
  call MPI_Wait(request, MPI_STATUS_IGNORE, error)
  if (any(later /= 1)) error stop 'the non-blocking sum'

  least = [terms(rank), dble(rank)]
  call MPI_Allreduce(MPI_IN_PLACE, least, 1, MPI_2DOUBLE_PRECISION, MPI_MINLOC, MPI_COMM_WORLD, error)
  if (least(2) /= 1) error stop 'the place of the minimum'

  any_is_last = rank == 2
  call MPI_Allreduce(MPI_IN_PLACE, any_is_last, 1, MPI_LOGICAL, MPI_LOR, MPI_COMM_WORLD, error)
  if (.not. any_is_last) error stop 'the logical or'

  call MPI_Scan(MPI_IN_PLACE, values, 1, MPI_DOUBLE_PRECISION, MPI_SUM, MPI_COMM_WORLD, error)
  call MPI_Barrier(MPI_COMM_WORLD, error)
  call MPI_Finalize(error)
end program
