/* One way to call any of the 22 collectives in any form. */
#ifndef ENTRY_H
#define ENTRY_H

#include "check.h"

/* What a buffer holds: nothing, one block, or one for each peer, alike, of varied counts, or of varied types too. */
typedef enum { NONE, ONE, EACH, VARIED, TYPED } Shape;
typedef enum { AMONG_ALL, FROM_ROOT, TO_ROOT, NEIGHBORS } Flow;

/* The arguments as the entry points take them; `s` and `r` have the arrays, of one width or the other. */
#define SEND a->send.address, a->send.count, a->send.type
#define RECV a->recv.address, a->recv.count, a->recv.type
#define SENDV a->send.address, s->counts, s->displacements, a->send.type
#define RECVV a->recv.address, r->counts, r->displacements, a->recv.type
#define SENDW(field) a->send.address, s->counts, s->field, a->send.types
#define RECVW(field) a->recv.address, r->counts, r->field, a->recv.types
#define COMBINE(counts) a->send.address, a->recv.address, counts, a->recv.type, a->op

/* Constant, name, MPI's name, flow, send shape, receive shape, arguments before the communicator. */
#define COLLECTIVES_WITH_DATA(X)                                                                                      \
    X(BCAST, bcast, Bcast, FROM_ROOT, ONE, ONE, SEND, a->root)                                                        \
    X(GATHER, gather, Gather, TO_ROOT, ONE, EACH, SEND, RECV, a->root)                                                \
    X(GATHERV, gatherv, Gatherv, TO_ROOT, ONE, VARIED, SEND, RECVV, a->root)                                          \
    X(SCATTER, scatter, Scatter, FROM_ROOT, EACH, ONE, SEND, RECV, a->root)                                           \
    X(SCATTERV, scatterv, Scatterv, FROM_ROOT, VARIED, ONE, SENDV, RECV, a->root)                                     \
    X(ALLGATHER, allgather, Allgather, AMONG_ALL, ONE, EACH, SEND, RECV)                                              \
    X(ALLGATHERV, allgatherv, Allgatherv, AMONG_ALL, ONE, VARIED, SEND, RECVV)                                        \
    X(ALLTOALL, alltoall, Alltoall, AMONG_ALL, EACH, EACH, SEND, RECV)                                                \
    X(ALLTOALLV, alltoallv, Alltoallv, AMONG_ALL, VARIED, VARIED, SENDV, RECVV)                                       \
    X(ALLTOALLW, alltoallw, Alltoallw, AMONG_ALL, TYPED, TYPED, SENDW(displacements), RECVW(displacements))           \
    X(REDUCE, reduce, Reduce, TO_ROOT, ONE, ONE, COMBINE(a->recv.count), a->root)                                     \
    X(ALLREDUCE, allreduce, Allreduce, AMONG_ALL, ONE, ONE, COMBINE(a->recv.count))                                   \
    X(REDUCE_SCATTER, reduce_scatter, Reduce_scatter, AMONG_ALL, VARIED, ONE, COMBINE(r->counts))                     \
    X(REDUCE_SCATTER_BLOCK, reduce_scatter_block, Reduce_scatter_block, AMONG_ALL, EACH, ONE, COMBINE(a->recv.count)) \
    X(SCAN, scan, Scan, AMONG_ALL, ONE, ONE, COMBINE(a->recv.count))                                                  \
    X(EXSCAN, exscan, Exscan, AMONG_ALL, ONE, ONE, COMBINE(a->recv.count))                                            \
    X(NEIGHBOR_ALLGATHER, neighbor_allgather, Neighbor_allgather, NEIGHBORS, ONE, EACH, SEND, RECV)                   \
    X(NEIGHBOR_ALLGATHERV, neighbor_allgatherv, Neighbor_allgatherv, NEIGHBORS, ONE, VARIED, SEND, RECVV)             \
    X(NEIGHBOR_ALLTOALL, neighbor_alltoall, Neighbor_alltoall, NEIGHBORS, EACH, EACH, SEND, RECV)                     \
    X(NEIGHBOR_ALLTOALLV, neighbor_alltoallv, Neighbor_alltoallv, NEIGHBORS, VARIED, VARIED, SENDV, RECVV)            \
    X(NEIGHBOR_ALLTOALLW, neighbor_alltoallw, Neighbor_alltoallw, NEIGHBORS, TYPED, TYPED, SENDW(offsets), RECVW(offsets))

#define CONSTANT(constant, ...) constant,
typedef enum { BARRIER, COLLECTIVES_WITH_DATA(CONSTANT) COLLECTIVES } Collective;
#undef CONSTANT
typedef enum { BLOCKING, NONBLOCKING, PERSISTENT, FORMS } Form;

typedef struct {
    const char *name;
    Flow flow;
    Shape send, recv;
} Traits;
extern const Traits traits[COLLECTIVES];
extern const char *const form_names[FORMS];

static inline bool is_reduction(Collective collective) { return collective >= REDUCE && collective <= EXSCAN; }

typedef struct {
    const int *counts, *displacements;
    const MPI_Aint *offsets;
} NarrowArrays;

typedef struct {
    const MPI_Count *counts;
    const MPI_Aint *displacements, *offsets;
} WideArrays;

typedef struct {
    void *address;
    int count;
    MPI_Datatype type;
    const MPI_Datatype *types;
    NarrowArrays narrow;
    WideArrays wide;
} Side;

/* A bcast uses `send` alone. A reduction has its type and counts in `recv`. */
typedef struct {
    Collective collective;
    MPI_Comm comm;
    Side send, recv;
    int root;
    MPI_Op op;
    /* Use the `_c` entry point, where the host has them. */
    bool wide;
} Arguments;

/* Calls the entry point. A persistent request is not started. */
int enter(const Arguments *arguments, Form form, MPI_Request *request);
/* Runs the call to its end, and returns the first error. */
int perform(const Arguments *arguments, Form form);

/* Performs a call that must succeed: CALL(form, BCAST, comm, .send = BLOCK(values, 3, MPI_INT)). */
#define CALL(form, which, communicator, ...) \
    CHECK_EQUAL(perform(&(Arguments){.collective = which, .comm = communicator, __VA_ARGS__}, form), MPI_SUCCESS)
#define BLOCK(at, how_many, of) {.address = at, .count = how_many, .type = of}
#define BLOCKS(at, counts, displacements, of) {.address = at, .type = of, .narrow = {counts, displacements, NULL}}
#define EACH_FORM(form) for (Form form = 0; form < FORMS; form++)

#endif
