/* Short calls that come again, which oxcoll replays: each time with other data, at other addresses, and between
 * nonblocking traffic that gets in their way. */
#include "check.h"

enum { MOST = 300, MOST_RANKS = 8, REPEATS = 5, IN_THE_WAY = 200 };

static int rank, size;

static int value(int from, long i, int round) { return from * 1000 + (int)i * 3 + round; }
static int sum(int ranks, long i, int round) { return 500 * ranks * (ranks - 1) + ranks * value(0, i, round); }

/* Makes the call, blocking or not. */
#define CALL(Name, Iname, ...)                                  \
    do {                                                        \
        MPI_Request request = MPI_REQUEST_NULL;                 \
        if (blocking) MPI_##Name(__VA_ARGS__, comm);            \
        else MPI_##Iname(__VA_ARGS__, comm, &request);          \
        MPI_Wait(&request, MPI_STATUS_IGNORE);                  \
    } while (0)

static void once(MPI_Comm comm, int n, bool in_place, bool blocking, int round) {
    static int memory[2][MOST * MOST_RANKS + 2 * REPEATS];
    int *send = memory[round % 2] + round, *recv = memory[1 - round % 2] + REPEATS - round, root = n % size;
    int all = n * size, *input = in_place ? recv : send;
    const void *source = in_place ? MPI_IN_PLACE : send;
    set_context("%d ints, in place %d, blocking %d, round %d", n, in_place, blocking, round);
#define RESET(data) do { FILL(recv, all + 1, SENTINEL); FILL(data, all, value(rank, i, round)); } while (0)

    RESET(input);
    CALL(Allreduce, Iallreduce, source, recv, n, MPI_INT, MPI_SUM);
    CHECK_EACH(recv, n, sum(size, i, round));
    RESET(rank == root ? input : send);
    CALL(Reduce, Ireduce, rank == root ? source : send, recv, n, MPI_INT, MPI_SUM, root);
    CHECK_EACH(recv, n, rank == root ? sum(size, i, round) : SENTINEL);
    RESET(input);
    CALL(Scan, Iscan, source, recv, n, MPI_INT, MPI_SUM);
    CHECK_EACH(recv, n, sum(rank + 1, i, round));
    RESET(input);
    CALL(Exscan, Iexscan, source, recv, n, MPI_INT, MPI_SUM);
    CHECK_EACH(recv, rank ? n : 0, sum(rank, i, round));
    RESET(input);
    CALL(Reduce_scatter_block, Ireduce_scatter_block, source, recv, n, MPI_INT, MPI_SUM);
    CHECK_EACH(recv, n, sum(size, rank * n + i, round));
    RESET(input);
    CALL(Alltoall, Ialltoall, source, n, MPI_INT, recv, n, MPI_INT);
    CHECK_EACH(recv, all + 1, i < all ? value((int)i / n, rank * n + i % n, round) : SENTINEL);
    RESET(input);
    CALL(Allgather, Iallgather, in_place ? source : send + rank * n, n, MPI_INT, recv, n, MPI_INT);
    CHECK_EACH(recv, all + 1, i < all ? value((int)i / n, i, round) : SENTINEL);
    RESET(rank == root ? input : send);
    CALL(Gather, Igather, in_place && rank == root ? source : send + rank * n, n, MPI_INT, recv, n, MPI_INT, root);
    CHECK_EACH(recv, all, rank == root ? value((int)i / n, i, round) : SENTINEL);
    RESET(send);
    bool keeps = in_place && rank == root;
    CALL(Scatter, Iscatter, send, n, MPI_INT, keeps ? MPI_IN_PLACE : recv, n, MPI_INT, root);
    CHECK_EACH(recv, n + 1, i < n && !keeps ? value(root, rank * n + i, round) : SENTINEL);
    RESET(send);
    CALL(Bcast, Ibcast, send, n, MPI_INT, root);
    CHECK_EACH(send, all, value(i < n ? root : rank, i, round));
}

/* Each rank fills its channels with bcasts that nobody else has started yet, and then makes a replayed call. */
static void with_full_channels(void) {
    static int data[MOST_RANKS][IN_THE_WAY];
    static MPI_Request requests[MOST_RANKS * IN_THE_WAY];
    MPI_Comm comms[MOST_RANKS];
    for (int root = 0; root < size; root++) MPI_Comm_dup(WORLD, &comms[root]);
    for (int turn = 0; turn < size; turn++) {
        int root = (rank + turn) % size;
        FILL(data[root], IN_THE_WAY, value(rank, i, 0));
        for (int i = 0; i < IN_THE_WAY; i++)
            MPI_Ibcast(&data[root][i], 1, MPI_INT, root, comms[root], &requests[turn * IN_THE_WAY + i]);
        once(WORLD, 13, false, true, turn % REPEATS);
    }
    for (int i = 0; i < size * IN_THE_WAY; i++) MPI_Wait(&requests[i], MPI_STATUS_IGNORE);
    for (int root = 0; root < size; root++) {
        CHECK_EACH(data[root], IN_THE_WAY, value(root, i, 0));
        MPI_Comm_free(&comms[root]);
    }
}

int main(int argc, char **argv) {
    test_begin(argc, argv);
    rank = world_rank, size = world_size;
    CHECK(size <= MOST_RANKS, "too many ranks");
    const int counts[] = {1, MOST, 12, 13};
    for (int kind = 0; kind < 4 * LENGTH(counts); kind++)
        for (int round = 0; round < REPEATS; round++) once(WORLD, counts[kind / 4], !(kind & 1), kind & 2, round);
    with_full_channels();
    for (long i = 0; i < option("barriers", 0); i++) MPI_Barrier(WORLD);
    return test_end();
}
