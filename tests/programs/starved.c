/* Calls in which one rank gets no scratch memory: each rank has either an error or the right result. */
#include "check.h"

enum { MOST_RANKS = 8, MOST_COUNT = 70000, KINDS = 4 };

static int in[MOST_RANKS * MOST_COUNT], out[MOST_RANKS * MOST_COUNT];

static int datum(int rank, long index, int serial) { return 1000 * rank + (int)(index % 997) + serial; }

static int sum_below(int ranks, long index, int serial) {
    return ranks * datum(0, index, serial) + datum(1, 0, 0) * ranks * (ranks - 1) / 2;
}

static bool fails(int kind, int count, int serial) {
    FILL(in, world_size * count, datum(world_rank, i, serial));
    FILL(out, world_size * count, SENTINEL);
    int code;
    if (kind == 0) {
        code = MPI_Allreduce(in, out, count, MPI_INT, MPI_SUM, WORLD);
        if (!code) CHECK_EACH(out, count, sum_below(world_size, i, serial));
    } else if (kind == 1) {
        code = MPI_Reduce(in, out, count, MPI_INT, MPI_SUM, 0, WORLD);
        if (!code && world_rank == 0) CHECK_EACH(out, count, sum_below(world_size, i, serial));
    } else if (kind == 2) {
        code = MPI_Gather(in, count, MPI_INT, out, count, MPI_INT, 0, WORLD);
        if (!code && world_rank == 0) CHECK_EACH(out, world_size * count, datum(i / count, i % count, serial));
    } else {
        code = MPI_Alltoall(in, count, MPI_INT, out, count, MPI_INT, WORLD);
        if (!code) CHECK_EACH(out, world_size * count, datum(i / count, world_rank * count + i % count, serial));
    }
    return code != MPI_SUCCESS;
}

int main(int argc, char **argv) {
    test_begin(argc, argv);
    CHECK(world_size <= MOST_RANKS, "too many ranks");
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    int counts[] = {1, 100, 3000, MOST_COUNT}, serial = 0, failures = 0;
    for (int kind = 0; kind < KINDS; kind++)
        for (int size = 0; size < LENGTH(counts); size++)
            /* From the third time on, the other ranks replay the short ones. */
            for (int time = 0; time < 4; time++) {
                set_context("kind %d, count %d, time %d", kind, counts[size], time);
                failures += fails(kind, counts[size], ++serial);
                CHECK_EQUAL(MPI_Barrier(WORLD), MPI_SUCCESS);
            }
    CHECK(failures > 0, "this rank never heard of the fault");
    return test_end();
}
