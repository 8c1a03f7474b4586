/* The datatype calls of an MPI, behind an interface that is the same for all. Numbers are those of oxcoll.h. */
#include <mpi.h>
#include <stdint.h>
#include <stdlib.h>

static const int COMBINERS[] = {
    MPI_COMBINER_NAMED,          MPI_COMBINER_DUP,     MPI_COMBINER_CONTIGUOUS, MPI_COMBINER_VECTOR,
    MPI_COMBINER_HVECTOR,        MPI_COMBINER_INDEXED, MPI_COMBINER_HINDEXED,   MPI_COMBINER_INDEXED_BLOCK,
    MPI_COMBINER_HINDEXED_BLOCK, MPI_COMBINER_STRUCT,  MPI_COMBINER_SUBARRAY,   MPI_COMBINER_DARRAY,
    MPI_COMBINER_RESIZED};
static const int ORDERS[] = {MPI_ORDER_C, MPI_ORDER_FORTRAN};
static const int DISTRIBUTIONS[] = {MPI_DISTRIBUTE_BLOCK, MPI_DISTRIBUTE_CYCLIC, MPI_DISTRIBUTE_NONE};

void host_start(void) {
    /* No daemon and no network: only datatypes are wanted. */
    setenv("OMPI_MCA_ess_singleton_isolated", "1", 1);
    setenv("OMPI_MCA_pml", "ob1", 1);
    setenv("OMPI_MCA_btl", "self", 1);
    setenv("UCX_TLS", "self", 1);
    MPI_Init(NULL, NULL);
}

void host_stop(void) { MPI_Finalize(); }

uintptr_t host_named(size_t index) {
    const MPI_Datatype named[] = {MPI_BYTE,   MPI_SHORT,           MPI_INT,       MPI_FLOAT,
                                  MPI_DOUBLE, MPI_C_DOUBLE_COMPLEX, MPI_SHORT_INT, MPI_DOUBLE_INT};
    return (uintptr_t)named[index];
}

static MPI_Datatype make_struct(const int *i, const MPI_Aint *a, const uintptr_t *inner) {
    MPI_Datatype made, *members = malloc((i[0] + 1) * sizeof *members);
    for (int member = 0; member < i[0]; member++) members[member] = (MPI_Datatype)inner[member];
    MPI_Type_create_struct(i[0], i + 1, a, members, &made);
    free(members);
    return made;
}

static MPI_Datatype make_darray(const int *i, MPI_Datatype old) {
    int rank = i[2], kinds[rank], lengths[rank];
    const int *sizes = i + 3;
    for (int d = 0; d < rank; d++) {
        kinds[d] = DISTRIBUTIONS[sizes[rank + d]];
        lengths[d] = sizes[2 * rank + d] == -1 ? MPI_DISTRIBUTE_DFLT_DARG : sizes[2 * rank + d];
    }
    MPI_Datatype made;
    MPI_Type_create_darray(i[0], i[1], rank, sizes, kinds, lengths, sizes + 3 * rank, ORDERS[sizes[4 * rank]], old, &made);
    return made;
}

/* The inverse of MPI_Type_get_contents. The result is not committed. */
uintptr_t host_create(size_t combiner, const int *i, const MPI_Aint *a, const uintptr_t *inner) {
    MPI_Datatype made = MPI_DATATYPE_NULL, old = (MPI_Datatype)inner[0];
    switch (COMBINERS[combiner]) {
    case MPI_COMBINER_DUP: MPI_Type_dup(old, &made); break;
    case MPI_COMBINER_CONTIGUOUS: MPI_Type_contiguous(i[0], old, &made); break;
    case MPI_COMBINER_VECTOR: MPI_Type_vector(i[0], i[1], i[2], old, &made); break;
    case MPI_COMBINER_HVECTOR: MPI_Type_create_hvector(i[0], i[1], a[0], old, &made); break;
    case MPI_COMBINER_INDEXED: MPI_Type_indexed(i[0], i + 1, i + 1 + i[0], old, &made); break;
    case MPI_COMBINER_HINDEXED: MPI_Type_create_hindexed(i[0], i + 1, a, old, &made); break;
    case MPI_COMBINER_INDEXED_BLOCK: MPI_Type_create_indexed_block(i[0], i[1], i + 2, old, &made); break;
    case MPI_COMBINER_HINDEXED_BLOCK: MPI_Type_create_hindexed_block(i[0], i[1], a, old, &made); break;
    case MPI_COMBINER_STRUCT: made = make_struct(i, a, inner); break;
    case MPI_COMBINER_SUBARRAY:
        MPI_Type_create_subarray(i[0], i + 1, i + 1 + i[0], i + 1 + 2 * i[0], ORDERS[i[1 + 3 * i[0]]], old, &made);
        break;
    case MPI_COMBINER_DARRAY: made = make_darray(i, old); break;
    case MPI_COMBINER_RESIZED: MPI_Type_create_resized(old, a[0], a[1], &made); break;
    }
    return (uintptr_t)made;
}

void host_commit(uintptr_t handle) {
    MPI_Datatype type = (MPI_Datatype)handle;
    MPI_Type_commit(&type);
}

void host_free(uintptr_t handle) {
    MPI_Datatype type = (MPI_Datatype)handle;
    MPI_Type_free(&type);
}

/* Size, lb, extent, true lb and true extent. */
void host_bounds(uintptr_t handle, MPI_Count bounds[5]) {
    MPI_Type_size_x((MPI_Datatype)handle, &bounds[0]);
    MPI_Type_get_extent_x((MPI_Datatype)handle, &bounds[1], &bounds[2]);
    MPI_Type_get_true_extent_x((MPI_Datatype)handle, &bounds[3], &bounds[4]);
}

void host_pack(uintptr_t handle, int count, void *memory, void *packed, int bytes) {
    int position = 0;
    MPI_Pack(memory, count, (MPI_Datatype)handle, packed, bytes, &position, MPI_COMM_SELF);
}

void host_unpack(uintptr_t handle, int count, void *memory, void *packed, int bytes) {
    int position = 0;
    MPI_Unpack(packed, bytes, &position, memory, count, (MPI_Datatype)handle, MPI_COMM_SELF);
}
