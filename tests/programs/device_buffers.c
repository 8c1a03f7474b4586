/* Collectives on CUDA device memory.
 *
 *   load=early|late    loads libcuda.so.1 before or after MPI_Init
 *   on=RANK            only that rank loads it and has device memory
 *   moves=host         the buffers of calls that do not reduce are host memory, for a host without CUDA support
 */
#include <dlfcn.h>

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

int main(int argc, char **argv) {
    test_take_arguments(argc, argv);
    bool early = !strcmp(option_text("load", "early"), "early");
    if (early) load();
    test_begin(argc, argv);
    values = allocate(LONG, sizeof(int));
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
