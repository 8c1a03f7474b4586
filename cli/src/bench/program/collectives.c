/* MPI's 22 collectives in their three forms, behind one signature. */
#include <string.h>

#include "bench.h"

#if MPI_VERSION < 4 && defined(OPEN_MPI)
#include <mpi-ext.h>
#endif

#if MPI_VERSION >= 4
#define CREATE(Name, ...) MPI_##Name##_init(__VA_ARGS__, MPI_INFO_NULL, &call->request)
#elif defined(OMPI_HAVE_MPI_EXT_PCOLLREQ)
#define CREATE(Name, ...) MPIX_##Name##_init(__VA_ARGS__, MPI_INFO_NULL, &call->request)
#else
#define CREATE(Name, ...) fail("this MPI has no persistent form of", #Name)
#endif

#define SENT call->send->layout.count, call->send->layout.type
#define SEND call->from, SENT
#define SEND_V call->from, call->send->counts, call->send->displacements, call->send->layout.type
#define SEND_W(displacements) call->from, call->send->counts, call->send->displacements, call->send->types
#define RECEIVE call->to, call->receive->layout.count, call->receive->layout.type
#define RECEIVE_V call->to, call->receive->counts, call->receive->displacements, call->receive->layout.type
#define RECEIVE_W(displacements) call->to, call->receive->counts, call->receive->displacements, call->receive->types
#define OWN_SIDE (my_rank == call->root ? call->send : call->receive)
#define BUFFER my_rank == call->root ? call->from : call->to, OWN_SIDE->layout.count, OWN_SIDE->layout.type
#define SUM call->from, call->to, SENT, MPI_SUM
#define SUM_V call->from, call->to, call->send->counts, MPI_DOUBLE, MPI_SUM
#define COMM call->comm
#define ROOTED call->root, call->comm

#define COLLECTIVES(X)                                                                                       \
    X(Barrier, barrier, SYNCHRONISE, COMM)                                                                   \
    X(Bcast, bcast, BROADCAST, BUFFER, ROOTED)                                                               \
    X(Gather, gather, GATHER, SEND, RECEIVE, ROOTED)                                                         \
    X(Gatherv, gatherv, GATHER, SEND, RECEIVE_V, ROOTED)                                                     \
    X(Scatter, scatter, SCATTER, SEND, RECEIVE, ROOTED)                                                      \
    X(Scatterv, scatterv, SCATTER, SEND_V, RECEIVE, ROOTED)                                                  \
    X(Allgather, allgather, ALLGATHER, SEND, RECEIVE, COMM)                                                  \
    X(Allgatherv, allgatherv, ALLGATHER, SEND, RECEIVE_V, COMM)                                              \
    X(Alltoall, alltoall, ALLTOALL, SEND, RECEIVE, COMM)                                                     \
    X(Alltoallv, alltoallv, ALLTOALL, SEND_V, RECEIVE_V, COMM)                                               \
    X(Alltoallw, alltoallw, ALLTOALL, SEND_W(byte_displacements), RECEIVE_W(byte_displacements), COMM)       \
    X(Reduce, reduce, REDUCE, SUM, ROOTED)                                                                   \
    X(Allreduce, allreduce, ALLREDUCE, SUM, COMM)                                                            \
    X(Reduce_scatter, reduce_scatter, REDUCE_SCATTER, SUM_V, COMM)                                           \
    X(Reduce_scatter_block, reduce_scatter_block, REDUCE_SCATTER, SUM, COMM)                                 \
    X(Scan, scan, SCAN, SUM, COMM)                                                                           \
    X(Exscan, exscan, EXSCAN, SUM, COMM)                                                                     \
    X(Neighbor_allgather, neighbor_allgather, NEIGHBOR_GATHER, SEND, RECEIVE, COMM)                          \
    X(Neighbor_allgatherv, neighbor_allgatherv, NEIGHBOR_GATHER, SEND, RECEIVE_V, COMM)                      \
    X(Neighbor_alltoall, neighbor_alltoall, NEIGHBOR_EXCHANGE, SEND, RECEIVE, COMM)                          \
    X(Neighbor_alltoallv, neighbor_alltoallv, NEIGHBOR_EXCHANGE, SEND_V, RECEIVE_V, COMM)                    \
    X(Neighbor_alltoallw, neighbor_alltoallw, NEIGHBOR_EXCHANGE, SEND_W(addresses), RECEIVE_W(addresses), COMM)

#define DEFINE(Name, name, pattern, ...)                                   \
    static void issue_##name(struct call *call) {                          \
        switch (call->form) {                                              \
        case BLOCKING: MPI_##Name(__VA_ARGS__); break;                     \
        case NONBLOCKING: MPI_I##name(__VA_ARGS__, &call->request); break; \
        case PERSISTENT: CREATE(Name, __VA_ARGS__); break;                 \
        }                                                                  \
    }
COLLECTIVES(DEFINE)

#define ROW(Name, name, pattern, ...) {#name, pattern, issue_##name},
static const struct collective TABLE[] = {COLLECTIVES(ROW)};

const struct collective *collective_named(const char *name) {
    for (size_t i = 0; i < sizeof TABLE / sizeof TABLE[0]; i++)
        if (strcmp(name, TABLE[i].name) == 0) return &TABLE[i];
    fail("no such collective", name);
}
