/* Time and packets of small and medium collectives, for scripts/compare-rdma. It knows nothing of oxcoll.
 *
 *   rdma_cost COUNTER_FILE     prints "case, microseconds, -, packets" for one call of each case, with tabs
 */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum kind { BARRIER, BCAST, REDUCE, ALLREDUCE, IALLREDUCE, ALLGATHER, ALLTOALL, REDUCE_SCATTER };
static const char *const names[] = {"barrier",    "bcast",     "reduce",   "allreduce",
                                    "iallreduce", "allgather", "alltoall", "reduce_scatter_block"};
enum { BATCHES = 5, BLOCKS = 512, BLOCK = 64, STRIDE = 96 };

static int rank, size;
static const char *counter_file;
static double *in, *out;

static void call(enum kind kind, int count, MPI_Datatype type, int doubles, int root) {
    MPI_Comm world = MPI_COMM_WORLD;
    MPI_Request request;
    switch (kind) {
    case BARRIER: MPI_Barrier(world); break;
    case BCAST: MPI_Bcast(rank == root ? in : out, count, type, root, world); break;
    case REDUCE: MPI_Reduce(in, out, count, type, MPI_SUM, root, world); break;
    case ALLREDUCE: MPI_Allreduce(in, out, count, type, MPI_SUM, world); break;
    case ALLGATHER: MPI_Allgather(in, count, type, out, doubles, MPI_DOUBLE, world); break;
    case ALLTOALL: MPI_Alltoall(in, count, type, out, count, type, world); break;
    case REDUCE_SCATTER: MPI_Reduce_scatter_block(in, out, count, type, MPI_SUM, world); break;
    case IALLREDUCE:
        MPI_Iallreduce(in, out, count, type, MPI_SUM, world, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
}

/* Read while all ranks are quiet. The kernel refreshes the file every 10 ms. */
static double packets_so_far(void) {
    double packets;
    MPI_Barrier(MPI_COMM_WORLD);
    usleep(30000);
    FILE *file = fopen(counter_file, "r");
    if (!file || fscanf(file, "%lf", &packets) != 1) MPI_Abort(MPI_COMM_WORLD, 1);
    fclose(file);
    usleep(30000);
    MPI_Barrier(MPI_COMM_WORLD);
    return packets;
}

static int ascending(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static void measure(const char *label, enum kind kind, int count, MPI_Datatype type, int doubles) {
    int calls = size * (doubles <= 64 ? 50 : doubles <= 1024 ? 15 : 4);
    double took[BATCHES];
    for (int root = 0; root < 2 * size; root++) call(kind, count, type, doubles, root % size);
    double first = packets_so_far(), before = packets_so_far();
    for (int batch = 0; batch < BATCHES; batch++) {
        double start = MPI_Wtime();
        for (int i = 0; i < calls; i++) call(kind, count, type, doubles, i % size);
        took[batch] = (MPI_Wtime() - start) / calls;
    }
    double packets = (packets_so_far() - before - (before - first)) / (BATCHES * calls);
    MPI_Allreduce(MPI_IN_PLACE, took, BATCHES, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    qsort(took, BATCHES, sizeof *took, ascending);
    if (rank == 0) printf("%s/%s\t%.1f\t-\t%.2f\n", names[kind], label, took[BATCHES / 2] * 1e6, packets);
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    counter_file = argc > 1 ? argv[1] : "";
    in = calloc((size_t)size * BLOCKS * STRIDE, sizeof *in);
    out = calloc((size_t)size * BLOCKS * STRIDE, sizeof *out);

    static const char *const labels[] = {"8B", "512B", "8KiB", "64KiB"};
    static const int counts[] = {1, 64, 1024, 8192};
    measure("0B", BARRIER, 0, MPI_DOUBLE, 0);
    for (int i = 0; i < 4; i++)
        for (enum kind kind = BCAST; kind <= REDUCE_SCATTER; kind++)
            measure(labels[i], kind, counts[i], MPI_DOUBLE, counts[i]);
    MPI_Datatype blocks;
    MPI_Type_vector(BLOCKS, BLOCK, STRIDE, MPI_DOUBLE, &blocks);
    MPI_Type_commit(&blocks);
    measure("blocks-512B", BCAST, 1, blocks, BLOCKS * BLOCK);
    measure("blocks-512B", ALLGATHER, 1, blocks, BLOCKS * BLOCK);
    MPI_Type_free(&blocks);
    return MPI_Finalize();
}
