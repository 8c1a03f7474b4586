#include "common/glue.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void visit_each(const oxcoll_call *call, const oxcoll_buffer *side, int blocks,
                       void (*visit)(void *, uintptr_t), void *state)
{
    for (int i = 0; i < blocks; i++) {
        int64_t count = call->flags & OXCOLL_CALL_WIDE_COUNTS ? ((const int64_t *)side->counts)[i]
                                                              : ((const int32_t *)side->counts)[i];
        if (count > 0)
            visit(state, call->flags & OXCOLL_CALL_NARROW_TYPES ? ((const uint32_t *)side->datatypes)[i]
                                                                : ((const uintptr_t *)side->datatypes)[i]);
    }
}

void glue_each_datatype(const oxcoll_call *call, const struct glue_shape *shape,
                        void (*visit)(void *state, uintptr_t datatype), void *state)
{
    bool sends = !(call->flags & OXCOLL_CALL_SEND_IN_PLACE);
    bool receives = !(call->flags & OXCOLL_CALL_RECV_IN_PLACE);
    bool is_root = call->root == (shape->inter ? OXCOLL_ROOT : shape->rank);
    bool is_leaf = call->root >= 0;

    switch (call->collective) {
    case OXCOLL_BARRIER:
        return;
    case OXCOLL_BCAST:
        sends = is_root || is_leaf;
        receives = false;
        break;
    case OXCOLL_GATHER:
    case OXCOLL_GATHERV:
        sends &= is_leaf;
        receives = is_root;
        break;
    case OXCOLL_SCATTER:
    case OXCOLL_SCATTERV:
        sends = is_root;
        receives &= is_leaf;
        break;
    case OXCOLL_REDUCE:
        sends = false;
        receives = is_root || is_leaf;
        break;
    case OXCOLL_ALLTOALLW:
        visit_each(call, &call->send, sends ? shape->peers : 0, visit, state);
        visit_each(call, &call->recv, shape->peers, visit, state);
        return;
    case OXCOLL_NEIGHBOR_ALLTOALLW:
        visit_each(call, &call->send, shape->destinations, visit, state);
        visit_each(call, &call->recv, shape->sources, visit, state);
        return;
    default:
        if (call->collective >= OXCOLL_NEIGHBOR_ALLGATHER) {
            sends = shape->destinations > 0;
            receives = shape->sources > 0;
        }
    }
    if (sends && call->send.datatype && (call->send.count > 0 || call->send.counts))
        visit(state, call->send.datatype);
    if (receives && call->recv.datatype && (call->recv.count > 0 || call->recv.counts))
        visit(state, call->recv.datatype);
}

void glue_stand_aside(const char *built_for, const char *loaded)
{
    /* The MPI cannot be asked for the rank, so the launcher is. */
    static const char *const rank_variables[] = {"OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK", "SLURM_PROCID"};
    for (size_t i = 0; i < GLUE_LENGTH(rank_variables); i++) {
        const char *rank = getenv(rank_variables[i]);
        if (rank && strcmp(rank, "0") != 0)
            return;
        if (rank)
            break;
    }
    fprintf(stderr,
            "oxcoll: standing aside: this glue was built for %s, but the program uses %.*s. "
            "Start it with `oxcoll run`, or run `oxcoll install` with that MPI's mpicc.\n",
            built_for, (int)strcspn(loaded, ",\n"), loaded);
}

void *glue_allocate(size_t count, size_t size)
{
    void *memory = calloc(count ? count : 1, size);
    if (!memory) {
        fprintf(stderr, "oxcoll: out of memory for %zu items of %zu bytes\n", count, size);
        abort();
    }
    return memory;
}

void glue_handles_push(struct glue_handles *handles, uintptr_t handle)
{
    size_t index = handles->count++;
    if (index < GLUE_LENGTH(handles->first)) {
        handles->first[index] = handle;
        return;
    }
    index -= GLUE_LENGTH(handles->first);
    if (index == handles->rest_capacity) {
        handles->rest_capacity = 2 * index + 8;
        uintptr_t *larger = glue_allocate(handles->rest_capacity, sizeof *larger);
        if (index)
            memcpy(larger, handles->rest, index * sizeof *larger);
        free(handles->rest);
        handles->rest = larger;
    }
    handles->rest[index] = handle;
}

void glue_handles_destroy(struct glue_handles *handles)
{
    free(handles->rest);
    *handles = (struct glue_handles){0};
}
