/* The smallest job: one allreduce. Prints the sum of the ranks. */
#include "check.h"

int main(int argc, char **argv) {
    test_begin(argc, argv);
    int sum = -1;
    MPI_Allreduce(&world_rank, &sum, 1, MPI_INT, MPI_SUM, WORLD);
    CHECK_EQUAL(sum, world_size * (world_size - 1) / 2);
    if (world_rank == 0) printf("%d\n", sum);
    return test_end();
}
