/* Wrong calls reach the error handler once, with the standard's class, and write nothing outside the receive buffer. */
#include "entry.h"

enum { MOST_BLOCKS = 4, COUNT = 4, ROOM = 1 << 19 };

static int sent[ROOM * MOST_BLOCKS], received[ROOM * MOST_BLOCKS], handled, handled_class, failures;

static void note_error(MPI_Comm *comm, int *code, ...) {
    handled++;
    MPI_Error_class(*code, &handled_class);
    CHECK(*comm != WORLD || handled_class == MPI_ERR_BUFFER, "class %d went to the world's handler", handled_class);
}

static MPI_Comm with_handler(MPI_Comm comm) {
    MPI_Errhandler handler;
    MPI_Comm_create_errhandler(note_error, &handler);
    MPI_Comm_set_errhandler(comm, handler);
    MPI_Errhandler_free(&handler);
    return comm;
}

static MPI_Comm ring_of(MPI_Comm comm, int size) {
    MPI_Cart_create(comm, 1, &size, (int[]){1}, false, &comm);
    return with_handler(comm);
}

typedef struct {
    int counts[MOST_BLOCKS], displacements[MOST_BLOCKS];
    MPI_Aint offsets[MOST_BLOCKS];
    MPI_Datatype types[MOST_BLOCKS];
} Arrays;

/* Blocks of `count` items, `room` ints apart where the collective has displacements. */
static Side side_of(Arrays *arrays, Collective collective, int *address, int count, int room, MPI_Datatype type) {
    FILL(arrays->counts, MOST_BLOCKS, count);
    FILL(arrays->offsets, MOST_BLOCKS, i * room * sizeof(int));
    FILL(arrays->displacements, MOST_BLOCKS, collective == ALLTOALLW ? arrays->offsets[i] : i * room);
    FILL(arrays->types, MOST_BLOCKS, type);
    return (Side){address, count, type, arrays->types,
                  .narrow = {arrays->counts, arrays->displacements, arrays->offsets}};
}

/* Notes a failure and goes on, so that one run lists them all. */
static void expect(const char *mistake, const Arguments *arguments, Form form, int want, int also) {
    set_context("%s %s with %s", form_names[form], traits[arguments->collective].name, mistake);
    handled = handled_class = 0;
    int class = MPI_SUCCESS;
    MPI_Error_class(perform(arguments, form), &class);
    if ((class == want || class == also) && handled == (class != MPI_SUCCESS) && handled_class == class) return;
    fprintf(stderr, "rank %d: %s %s with %s gave class %d, not %d; the handler ran %d times\n", world_rank,
            form_names[form], traits[arguments->collective].name, mistake, class, want, handled);
    failures++;
}

static void check_still_works(MPI_Comm comm, int size) {
    int sum = 1;
    CHECK_EQUAL(MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, comm), MPI_SUCCESS);
    CHECK_EQUAL(sum, size);
}

/* All ranks make the same mistake in each collective and form for which `applies` holds. */
typedef struct {
    const char *name;
    int class, count, root;
    MPI_Datatype type;
    MPI_Op op;
    bool aliased;
    bool (*applies)(Collective collective);
} Mistake;

static bool has_data(Collective collective) { return collective != BARRIER; }
static bool is_rooted(Collective collective) {
    return traits[collective].flow == FROM_ROOT || traits[collective].flow == TO_ROOT;
}
static bool is_allreduce(Collective collective) { return collective == ALLREDUCE; }
static bool is_neighbor(Collective collective) { return traits[collective].flow == NEIGHBORS; }

static void make(MPI_Comm comm, int size, Mistake mistake) {
    for (Collective collective = 0; collective < COLLECTIVES; collective++)
        EACH_FORM(form) {
            if (!mistake.applies(collective)) continue;
            Arrays arrays;
            Arguments arguments = {collective, comm, .root = mistake.root, .op = mistake.op};
            arguments.send = arguments.recv =
                side_of(&arrays, collective, received, mistake.count, COUNT, mistake.type);
            if (!mistake.aliased && collective != BCAST) arguments.send.address = sent;
            FILL(received, 100, SENTINEL);
            int also = mistake.class;
#ifdef OPEN_MPI
            /* Open MPI's own check comes first, and has another class for this. */
            if (mistake.class == MPI_ERR_TYPE && is_reduction(collective)) also = MPI_ERR_OP;
#endif
            expect(mistake.name, &arguments, form, mistake.class, also);
            CHECK_EACH(received, 100, SENTINEL);
        }
    check_still_works(comm, size);
}

static void bad_arguments(MPI_Comm comm, int rank, int size) {
    (void)rank;
    MPI_Datatype uncommitted;
    MPI_Type_contiguous(1, MPI_INT, &uncommitted);
    const Mistake mistakes[] = {
        {"a negative count", MPI_ERR_COUNT, -1, 0, MPI_INT, MPI_SUM, false, has_data},
        {"a root past the last rank", MPI_ERR_ROOT, COUNT, size, MPI_INT, MPI_SUM, false, is_rooted},
        {"a negative root", MPI_ERR_ROOT, COUNT, -17, MPI_INT, MPI_SUM, false, is_rooted},
        {"MPI_ROOT within one group", MPI_ERR_ROOT, COUNT, MPI_ROOT, MPI_INT, MPI_SUM, false, is_rooted},
        {"a null type", MPI_ERR_TYPE, COUNT, 0, MPI_DATATYPE_NULL, MPI_SUM, false, has_data},
        {"an uncommitted type", MPI_ERR_TYPE, COUNT, 0, uncommitted, MPI_SUM, false, has_data},
        {"a null operation", MPI_ERR_OP, COUNT, 0, MPI_INT, MPI_OP_NULL, false, is_reduction},
#if !defined(MPICH) || MPICH_NUMVERSION < 50000000
        /* These are the host's to refuse, and MPICH 5 returns success once a program's own handler has run. */
        {"a bitwise operation on reals", MPI_ERR_OP, COUNT, 0, MPI_FLOAT, MPI_BAND, false, is_reduction},
        {"MPI_MAXLOC on no pair", MPI_ERR_OP, COUNT, 0, MPI_INT, MPI_MAXLOC, false, is_reduction},
#endif
        {"one buffer twice", MPI_ERR_BUFFER, COUNT, 0, MPI_INT, MPI_SUM, true, is_allreduce},
    };
    MPI_Comm ring = ring_of(comm, size);
    for (int m = 0; m < LENGTH(mistakes); m++) make(ring, size, mistakes[m]);
#ifndef OPEN_MPI
    /* Open MPI's own check of this calls the world's handler, and then goes on. */
    MPI_Comm plain;
    MPI_Comm_dup(comm, &plain);
    make(with_handler(plain), size,
         (Mistake){"no topology", MPI_ERR_TOPOLOGY, COUNT, 0, MPI_INT, MPI_SUM, false, is_neighbor});
    MPI_Comm_free(&plain);
#endif
    MPI_Comm_free(&ring);
    MPI_Type_free(&uncommitted);
}

/* Where a host lets a program pass one buffer twice, the result must be that of two buffers. */
static void aliased_buffers_are_refused_or_work(MPI_Comm comm, int rank, int size) {
    static int want[ROOM];
    for (Collective collective = ALLGATHER; collective < COLLECTIVES; collective++)
        EACH_FORM(form) {
            if (collective == REDUCE) continue;
            set_context("%s %s with one buffer twice", form_names[form], traits[collective].name);
            /* Rank 0 of an exscan has no receive buffer, and goes on alone if the others refuse. */
            int count = collective == EXSCAN ? COUNT : ROOM / MOST_BLOCKS, class;
            Arrays arrays;
            Arguments arguments = {collective, ring_of(comm, size), .op = MPI_SUM};
            arguments.send = arguments.recv = side_of(&arrays, collective, want, count, count, MPI_INT);
            FILL(want, ROOM, sent[i] = received[i] = size * i + rank);
            arguments.send.address = sent;
            CHECK_EQUAL(perform(&arguments, form), MPI_SUCCESS);
            arguments.send.address = arguments.recv.address = received;
            MPI_Error_class(perform(&arguments, form), &class);
            if (class == MPI_SUCCESS) CHECK(memcmp(received, want, sizeof want) == 0, "the result is wrong");
            else CHECK_EQUAL(class, MPI_ERR_BUFFER);
            MPI_Comm_free(&arguments.comm);
        }
}

/* Rank 0 sends `much` where the others send and expect `little`. Rank 1 is the root of a gather. */
static void overflow(MPI_Comm comm, int rank, Collective collective, Form form, int little, int much) {
    Arrays send_arrays, recv_arrays;
    Arguments arguments = {collective, comm, .root = traits[collective].flow == TO_ROOT};
    int count = rank == 0 ? much : little;
    arguments.send = side_of(&send_arrays, collective, sent, count, much, MPI_INT);
    arguments.recv = side_of(&recv_arrays, collective, received, count, much, MPI_INT);
    /* Rank 0's own arguments agree with each other and, where they can, with what it gets. */
    if (traits[collective].recv >= VARIED && !is_neighbor(collective)) recv_arrays.counts[1] = little;
    if (traits[collective].recv >= VARIED && is_neighbor(collective)) FILL(recv_arrays.counts, 2, little);
    if (collective == BCAST && rank != 0) arguments.send = arguments.recv;
    FILL(received, 2 * much, SENTINEL);
    char mistake[60];
    snprintf(mistake, sizeof mistake, "%d ints for a buffer of %d", much, little);
    /* Rank 0 may or may not notice that a block is shorter than it expects. */
    expect(mistake, &arguments, form, MPI_ERR_TRUNCATE, rank == 0 ? MPI_SUCCESS : MPI_ERR_TRUNCATE);
    Shape shape = traits[collective].recv;
    for (long at = 0; at < 2 * much && rank == 1; at++) {
        bool inside = shape >= VARIED ? at % much < little : at < (shape == EACH ? 2 : 1) * little;
        CHECK(inside || received[at] == SENTINEL, "int %ld, outside the receive buffer, was written", at);
    }
}

static void more_data_than_room(MPI_Comm comm, int rank, int size) {
    const int sizes[][2] = {{2, 3}, {4, 200}, {1000, 1001}, {4, ROOM}, {ROOM - 1, ROOM}};
    for (Collective collective = BCAST; collective < COLLECTIVES; collective++)
        for (int s = 0; s < LENGTH(sizes) && !is_reduction(collective); s++)
            EACH_FORM(form) {
                /* Where all ranks share one size, it selects the algorithm, so only OXCOLL_CHECK finds a gross error.
                 */
                bool shared_size =
                    traits[collective].send < VARIED && collective != GATHERV && !is_neighbor(collective);
                if (shared_size && sizes[s][1] > 2 * sizes[s][0]) continue;
                MPI_Comm ring = ring_of(comm, size);
                overflow(ring, rank, collective, form, sizes[s][0], sizes[s][1]);
                MPI_Comm_free(&ring);
            }
    check_still_works(comm, size);
}

int main(int argc, char **argv) {
    test_begin(argc, argv);
#ifdef OPEN_MPI
    /* Open MPI's own check of an allreduce's buffers calls the world's handler. */
    with_handler(WORLD);
#endif
    const Part parts[] = {PART(bad_arguments, 3), PART(aliased_buffers_are_refused_or_work, 3),
                          PART(more_data_than_room, 2)};
    run_parts(parts, LENGTH(parts));
    CHECK_EQUAL(failures, 0);
    return test_end();
}
