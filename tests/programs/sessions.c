/* Two sessions, one after the other, without MPI_Init. Needs 4 ranks. Prints each session's sum, or that the host has
 * no sessions. */
#include "check.h"

#if defined(MPI_SESSION_NULL)
static void sum_ranks(int step, int want) {
    MPI_Session session;
    MPI_Group everyone, members;
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
    MPI_Group_from_session_pset(session, "mpi://WORLD", &everyone);
    MPI_Group_rank(everyone, &world_rank);
    MPI_Group_size(everyone, &world_size);
    MPI_Group_range_incl(everyone, 1, (int[][3]){{0, world_size - 1, step}}, &members);
    if (world_rank % step == 0) {
        MPI_Comm comm;
        int sum = SENTINEL;
        MPI_Comm_create_from_group(members, "sum of ranks", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
        MPI_Allreduce(&world_rank, &sum, 1, MPI_INT, MPI_SUM, comm);
        CHECK_EQUAL(sum, want);
        if (world_rank == 0) printf("%d\n", sum);
        MPI_Comm_free(&comm);
    }
    MPI_Group_free(&members);
    MPI_Group_free(&everyone);
    MPI_Session_finalize(&session);
}

int main(int argc, char **argv) {
    /* Bare MPICH 4.0 crashes here, and 5.0 hangs, once its last session has ended;
     * `anchored` keeps one open throughout. */
    bool anchored = argc > 1 && strcmp(argv[1], "anchored") == 0;
    MPI_Session anchor;
    if (anchored) MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &anchor);
    sum_ranks(1, 6);
    sum_ranks(2, 2);
    if (anchored) MPI_Session_finalize(&anchor);
    return 0;
}
#else
int main(int argc, char **argv) {
    test_begin(argc, argv);
    if (world_rank == 0) puts("no sessions");
    return test_end();
}
#endif
