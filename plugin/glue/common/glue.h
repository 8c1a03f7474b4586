/* What every glue shares and what needs no mpi.h. */
#ifndef GLUE_H
#define GLUE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "oxcoll.h"

#define likely(condition) __builtin_expect(!!(condition), 1)
#define unlikely(condition) __builtin_expect(!!(condition), 0)
#define GLUE_COLD __attribute__((cold, noinline))
#define GLUE_UNUSED __attribute__((unused))
#define GLUE_EXPORT __attribute__((visibility("default")))
#define GLUE_LENGTH(array) (sizeof(array) / sizeof *(array))

/* A handle as oxcoll.h has it. MPICH's are ints, many of them negative, and are widened as a narrow array's are. */
#define HANDLE(handle) \
    (sizeof(handle) < sizeof(uintptr_t) ? (uintptr_t)(uint32_t)(uintptr_t)(handle) : (uintptr_t)(handle))

static inline bool glue_has_user_op(const oxcoll_call *call)
{
    return call->op == OXCOLL_OP_USER_COMMUTATIVE || call->op == OXCOLL_OP_USER_ORDERED;
}

#pragma GCC visibility push(hidden)

/* As much of a communicator as tells which arguments of a call count on this rank. */
struct glue_shape {
    int rank;
    /* The size of the remote group, or of the only one. */
    int peers;
    bool inter;
    int sources, destinations;
};

/* Calls `visit` for each datatype that `call` uses on this rank. The others may be garbage. */
void glue_each_datatype(const oxcoll_call *call, const struct glue_shape *shape,
                        void (*visit)(void *state, uintptr_t datatype), void *state);

/* Says, once for the job, that this glue was built for another MPI than the one that is loaded. */
void glue_stand_aside(const char *built_for, const char *loaded);

/* Ends the process with a message if there is no memory: a rank that went on without would leave the others waiting. */
void *glue_allocate(size_t count, size_t size);

/* A list of handles that holds the few of most calls without allocating. Starts zeroed. */
struct glue_handles {
    size_t count;
    uintptr_t first[2];
    uintptr_t *rest;
    size_t rest_capacity;
};

void glue_handles_push(struct glue_handles *handles, uintptr_t handle);
void glue_handles_destroy(struct glue_handles *handles);

static inline uintptr_t glue_handles_pop(struct glue_handles *handles)
{
    size_t last = --handles->count;
    return last < GLUE_LENGTH(handles->first) ? handles->first[last]
                                              : handles->rest[last - GLUE_LENGTH(handles->first)];
}

#pragma GCC visibility pop

#endif
