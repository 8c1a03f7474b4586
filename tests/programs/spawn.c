/* Spawns two processes. Each job sums on its own, and then both together. */
#include "check.h"

static int count_members(MPI_Comm comm) {
    int one = 1, sum = 0;
    MPI_Allreduce(&one, &sum, 1, MPI_INT, MPI_SUM, comm);
    return sum;
}

int main(int argc, char **argv) {
    test_begin(argc, argv);
    MPI_Comm other_job, both;
    MPI_Comm_get_parent(&other_job);
    bool is_child = other_job != MPI_COMM_NULL;
    if (!is_child) MPI_Comm_spawn(argv[0], MPI_ARGV_NULL, 2, MPI_INFO_NULL, 0, WORLD, &other_job, MPI_ERRCODES_IGNORE);
    int others;
    MPI_Comm_remote_size(other_job, &others);
    MPI_Intercomm_merge(other_job, is_child, &both);
    CHECK_EQUAL(count_members(WORLD), world_size);
    CHECK_EQUAL(count_members(other_job), others);
    CHECK_EQUAL(count_members(both), world_size + others);
    MPI_Comm_free(&both);
    MPI_Comm_disconnect(&other_job);
    return test_end();
}
