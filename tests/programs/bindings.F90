! Fortran's own types, sentinels, operations and requests. -DMPIF_H, -DUSE_MPI or -DUSE_MPI_F08 picks the binding.
#if defined(USE_MPI_F08)
#define HANDLE(kind) type(kind)
#else
#define HANDLE(kind) integer
#endif

module operations
#if defined(USE_MPI_F08)
  use mpi_f08
#elif defined(USE_MPI)
  use mpi
#endif
  implicit none
#if defined(MPIF_H)
  include 'mpif.h'
#endif
  HANDLE(MPI_Datatype) :: pair_type

contains

  subroutine check(holds, what)
    logical, intent(in) :: holds
    character(*), intent(in) :: what
    if (.not. holds) then
      write (0, *) 'FAILED: ', what
      error stop 1
    end if
  end subroutine

  ! An item is a number and ten to the power of its digits. Joining digits does not commute.
#if defined(USE_MPI_F08)
  subroutine join_digits(input_address, inout_address, count, datatype)
    use, intrinsic :: iso_c_binding, only: c_ptr, c_f_pointer
    type(c_ptr), value :: input_address, inout_address
    integer :: count
    integer, pointer :: input(:, :), inout(:, :)
    type(MPI_Datatype) :: datatype
    call c_f_pointer(input_address, input, [2, count])
    call c_f_pointer(inout_address, inout, [2, count])
#else
  subroutine join_digits(input, inout, count, datatype)
    integer :: count, datatype, input(2, count), inout(2, count)
#endif
    call check(datatype == pair_type, 'the operation gets the Fortran handle of its type')
    inout(1, :) = input(1, :) * inout(2, :) + inout(1, :)
    inout(2, :) = input(2, :) * inout(2, :)
  end subroutine

end module

program bindings
  use operations
  implicit none
  integer :: rank, ranks, error

  call MPI_Init(error)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, error)
  call MPI_Comm_size(MPI_COMM_WORLD, ranks, error)
  call predefined_types
  call absolute_addresses
  call user_operation
  call MPI_Barrier(MPI_COMM_WORLD, error)
  call MPI_Finalize(error)

contains

  subroutine predefined_types
    integer :: numbers(2), located(2)
    integer(kind=8) :: wide(1)
    double precision :: reals(1), real_located(2)
    real(kind=selected_real_kind(15)) :: parameterised(1)
    complex :: turned(1)
    logical :: any_true(1)
    HANDLE(MPI_Datatype) :: f90_real

    numbers = [rank, 1]
    call MPI_Allreduce(MPI_IN_PLACE, numbers, 2, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, error)
    call check(all(numbers == [ranks * (ranks - 1) / 2, ranks]), 'INTEGER in place')
    wide = -2_8**40 * rank
    call MPI_Allreduce(MPI_IN_PLACE, wide, 1, MPI_INTEGER8, MPI_MIN, MPI_COMM_WORLD, error)
    call check(wide(1) == -2_8**40 * (ranks - 1), 'INTEGER8')
    reals = rank + 0.5d0
    call MPI_Allreduce(MPI_IN_PLACE, reals, 1, MPI_DOUBLE_PRECISION, MPI_MAX, MPI_COMM_WORLD, error)
    call check(reals(1) == ranks - 0.5d0, 'DOUBLE PRECISION')
    turned = (0.0, 1.0)
    call MPI_Allreduce(MPI_IN_PLACE, turned, 1, MPI_COMPLEX, MPI_PROD, MPI_COMM_WORLD, error)
    call check(turned(1) == (0.0, 1.0)**ranks, 'COMPLEX')
    any_true = rank == 1
    call MPI_Allreduce(MPI_IN_PLACE, any_true, 1, MPI_LOGICAL, MPI_LOR, MPI_COMM_WORLD, error)
    call check(any_true(1), 'LOGICAL')
    located = [mod(rank, 2), rank]
    call MPI_Allreduce(MPI_IN_PLACE, located, 1, MPI_2INTEGER, MPI_MAXLOC, MPI_COMM_WORLD, error)
    call check(all(located == [1, 1]), '2INTEGER')
    real_located = [dble(-rank), dble(rank)]
    call MPI_Allreduce(MPI_IN_PLACE, real_located, 1, MPI_2DOUBLE_PRECISION, MPI_MINLOC, MPI_COMM_WORLD, error)
    call check(real_located(2) == ranks - 1, '2DOUBLE_PRECISION')
    parameterised = 1.5
    call MPI_Type_create_f90_real(15, MPI_UNDEFINED, f90_real, error)
    call MPI_Allreduce(MPI_IN_PLACE, parameterised, 1, f90_real, MPI_SUM, MPI_COMM_WORLD, error)
    call check(parameterised(1) == 1.5 * ranks, 'a parameterised REAL')
  end subroutine

  subroutine absolute_addresses
    integer, volatile :: first(1), second(1)
    integer(kind=MPI_ADDRESS_KIND) :: addresses(2)
    HANDLE(MPI_Datatype) :: both

    first = merge(11, 0, rank == 0)
    second = merge(22, 0, rank == 0)
    call MPI_Get_address(first, addresses(1), error)
    call MPI_Get_address(second, addresses(2), error)
    call MPI_Type_create_hindexed(2, [1, 1], addresses, MPI_INTEGER, both, error)
    call MPI_Type_commit(both, error)
    call MPI_Bcast(MPI_BOTTOM, 1, both, 0, MPI_COMM_WORLD, error)
    call check(first(1) == 11 .and. second(1) == 22, 'MPI_BOTTOM')
    call MPI_Type_free(both, error)
  end subroutine

  subroutine user_operation
    integer, volatile :: mine(2), joined(2), received(1)
    integer :: expected, i
    HANDLE(MPI_Op) :: op
    HANDLE(MPI_Comm) :: copy
    HANDLE(MPI_Request) :: requests(3)

    expected = 0
    do i = 1, ranks
      expected = 10 * expected + i
    end do
    mine = [rank + 1, 10]
    call MPI_Type_contiguous(2, MPI_INTEGER, pair_type, error)
    call MPI_Type_commit(pair_type, error)
    call MPI_Op_create(join_digits, .false., op, error)
    call MPI_Comm_dup(MPI_COMM_WORLD, copy, error)
    call MPI_Allreduce(mine, joined, 1, pair_type, op, copy, error)
    call check(joined(1) == expected, 'a user operation')

    joined = 0
    call MPI_Irecv(received, 1, MPI_INTEGER, mod(rank + 1, ranks), 0, copy, requests(1), error)
    call MPI_Iallreduce(mine, joined, 1, pair_type, op, copy, requests(2), error)
    call MPI_Isend(mine, 1, MPI_INTEGER, mod(rank + ranks - 1, ranks), 0, copy, requests(3), error)
    call MPI_Op_free(op, error)
    call MPI_Waitall(3, requests, MPI_STATUSES_IGNORE, error)
    call check(joined(1) == expected .and. received(1) == mod(rank + 1, ranks) + 1, 'mixed requests')
    call MPI_Ibarrier(copy, requests(1), error)
    call MPI_Wait(requests(1), MPI_STATUS_IGNORE, error)
    call check(requests(1) == MPI_REQUEST_NULL .and. requests(2) == MPI_REQUEST_NULL, 'completed requests are null')
    call MPI_Comm_free(copy, error)
  end subroutine

end program
