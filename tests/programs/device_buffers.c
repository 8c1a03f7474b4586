/* Collectives on CUDA device memory.
 *
 *   load=early|late    loads libcuda.so.1 before or after MPI_Init
 *   on=RANK            only that rank loads it and has device memory
 *   moves=host         the buffers of calls that do not reduce are host memory, for a host without CUDA support
 *   failing=RANK       only with the stand-in: that rank's copies fail, and it gets no pinned memory
 *   starved=1          only sums, on a job in which one rank has no memory to stage them
 */
#include <dlfcn.h>
#include <limits.h>

#include "check.h"

/* LONG is several of the pipeline's segments, and no multiple of one. */
enum { SHORT = 1001, LONG = 2500003 };

static void *cuda;

#define CUDA(name, types, ...) CHECK_EQUAL(((int(*) types)dlsym(cuda, name))(__VA_ARGS__), 0)

static void load(void) {
    const char *only = option_text("on", NULL);
    if (only && strcmp(only, launcher_rank())) return;
    void *context;
    cuda = dlopen("libcuda.so.1", RTLD_NOW);
    CHECK(cuda, "%s", dlerror());
    CUDA("cuInit", (unsigned), 0);
    CUDA("cuDevicePrimaryCtxRetain", (void **, int), &context, 0);
    CUDA("cuCtxPushCurrent_v2", (void *), context);
}

static int *buffer(bool on_device) {
    if (!cuda || !on_device) return allocate(LONG, sizeof(int));
    int *memory;
    CUDA("cuMemAlloc_v2", (int **, size_t), &memory, LONG * sizeof(int));
    return memory;
}

static void copy(int *to, const int *from, long count) {
    if (!cuda) return (void)memcpy(to, from, count * sizeof(int));
    CUDA("cuMemcpyAsync", (void *, const void *, size_t, void *), to, from, count * sizeof(int), NULL);
    CUDA("cuStreamSynchronize", (void *), NULL);
}

static int *values;

#define PUT(to, count, value) do { FILL(values, count, value); copy(to, values, count); } while (0)
#define EXPECT(from, count, want) do { copy(values, from, count); CHECK_EACH(values, count, want); } while (0)

/* The sum of rank + i over the first `ranks` ranks. */
static int sum(int ranks, long i) { return ranks * (ranks - 1) / 2 + ranks * (int)i; }

static void reductions(int *send, int *recv, int count) {
    PUT(send, count, world_rank + (int)i);
    MPI_Allreduce(send, recv, count, MPI_INT, MPI_SUM, WORLD);
    EXPECT(recv, count, sum(world_size, i));
    MPI_Exscan(send, recv, count, MPI_INT, MPI_SUM, WORLD);
    EXPECT(recv, count, sum(world_rank ? world_rank : world_size, i));

    MPI_Request request;
    MPI_Iscan(send, recv, count, MPI_INT, MPI_SUM, WORLD, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    EXPECT(recv, count, sum(world_rank + 1, i));

    int share = count / world_size;
    MPI_Reduce_scatter_block(send, recv, share, MPI_INT, MPI_SUM, WORLD);
    EXPECT(recv, share, sum(world_size, world_rank * share + i));

    bool root = world_rank == 1;
    MPI_Reduce(root ? MPI_IN_PLACE : send, root ? send : NULL, count, MPI_INT, MPI_SUM, 1, WORLD);
    EXPECT(send, count, root ? sum(world_size, i) : world_rank + (int)i);
}

static void moves(int *send, int *recv) {
    MPI_Datatype every_other;
    MPI_Type_vector(SHORT, 1, 2, MPI_INT, &every_other);
    MPI_Type_commit(&every_other);
    PUT(recv, 2 * SHORT, world_rank ? SENTINEL : (int)i);
    MPI_Bcast(recv, 1, every_other, 0, WORLD);
    EXPECT(recv, 2 * SHORT, world_rank && i % 2 ? SENTINEL : i);
    MPI_Type_free(&every_other);

    PUT(send, SHORT, world_rank * SHORT + (int)i);
    MPI_Allgather(send, SHORT, MPI_INT, recv, SHORT, MPI_INT, WORLD);
    EXPECT(recv, world_size * SHORT, i);
}

/* Each rank has either an error or the right result. */
static bool sum_fails(int *send, int *recv, int count, bool blocking, int good_copies, int bad_copies) {
    static int serial;
    int (*fail_copies)(int, int) = dlsym(cuda, "stand_in_fail_copies"), code;
    set_context("count %d, blocking %d, %d good copies and %d bad", count, blocking, good_copies, bad_copies);
    serial++;
    PUT(send, count, world_rank + (int)i + serial);
    fail_copies(good_copies, world_rank == option("failing", -1) ? bad_copies : 0);
    const void *operand = send == recv ? MPI_IN_PLACE : send;
    MPI_Request request;
    if (blocking) code = MPI_Allreduce(operand, recv, count, MPI_INT, MPI_SUM, WORLD);
    else if (!(code = MPI_Iallreduce(operand, recv, count, MPI_INT, MPI_SUM, WORLD, &request)))
        code = MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK(fail_copies(0, 0) == 0 || code != MPI_SUCCESS, "a failed copy went untold");
    if (code == MPI_SUCCESS) EXPECT(recv, count, sum(world_size, i + serial));
    return code != MPI_SUCCESS;
}

static void faults(int *send, int *recv) {
    enum { PIPELINE_COPIES = 6 };
    bool failing = world_rank == option("failing", -1), starved = option("starved", 0);
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    /* The pipeline has memory of its own, so a starved rank fails only below its size. */
    int counts[] = {SHORT, starved ? 50 * SHORT : LONG};
    for (int blocking = 0; blocking < 2; blocking++)
        for (int size = 0; size < LENGTH(counts); size++)
            CHECK(sum_fails(send, recv, counts[size], blocking, 0, INT_MAX), "the fault did not reach this rank");
    if (starved) return;
    for (int good = 0; good <= PIPELINE_COPIES; good++) {
        CHECK_EQUAL(sum_fails(good % 2 ? recv : send, recv, LONG, true, good, 1), failing && good < PIPELINE_COPIES);
        sum_fails(good % 2 ? send : recv, recv, LONG, true, good, INT_MAX);
    }
    CUDA("stand_in_deny_pinned", (int), failing);
    reductions(send, recv, LONG);
}

int main(int argc, char **argv) {
    test_take_arguments(argc, argv);
    bool early = !strcmp(option_text("load", "early"), "early");
    if (early) load();
    test_begin(argc, argv);
    values = allocate(LONG, sizeof(int));
    if (option("failing", -1) >= 0 || option("starved", 0)) {
        faults(buffer(true), buffer(true));
        return test_end();
    }
    MPI_Allreduce(MPI_IN_PLACE, values, 1, MPI_INT, MPI_SUM, WORLD);
    if (!early) load();

    int *send = buffer(true), *recv = buffer(true);
    reductions(send, recv, SHORT);
    reductions(send, recv, LONG);
    reductions(buffer(false), recv, LONG);
    if (!strcmp(option_text("moves", "device"), "host")) send = buffer(false), recv = buffer(false);
    moves(send, recv);
    return test_end();
}
