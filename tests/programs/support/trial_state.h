/* What the files that make up a trial share. */
#ifndef TRIAL_STATE_H
#define TRIAL_STATE_H

#include "trial.h"

/* The memory behind the send or the receive arguments. */
typedef struct {
    int count;
    Block blocks[MAX_EDGES];
    Buffer buffer;
    /* What is freed at the end. */
    int layout_count;
    Layout *layouts[MAX_EDGES + 1];
    MPI_Datatype absolute;
    /* The argument arrays. */
    int counts[MAX_EDGES], displacements[MAX_EDGES];
    MPI_Count wide_counts[MAX_EDGES];
    MPI_Aint offsets[MAX_EDGES];
    MPI_Datatype types[MAX_EDGES];
} Storage;

typedef enum { INT_SUM, DOUBLE_SUM, BYTE_XOR, INT64_MAX_OF, USER_SUM, USER_AFFINE, OPERATIONS } Operation;

struct Trial {
    const Team *team;
    Plan plan;
    /* Streams of numbers: one that all ranks share, and one of this rank's own. */
    uint64_t shared, own;
    /* The seed of the present values. */
    uint64_t data;
    Arguments arguments;
    Storage send, recv;
    bool in_place;
    /* The root's rank and group, and this rank's part. An idle rank passes MPI_PROC_NULL. */
    int root, root_side;
    bool is_root, is_idle;

    Element element;
    /* Elements in the largest block; all blocks hold a multiple of `granule`. */
    long items, granule;

    Operation operation;
    /* Where this rank's result starts in the whole vector, in elements. */
    long first;
    Block result;
};

static inline Layout *storage_keep(Storage *storage, Layout *layout) {
    return storage->layouts[storage->layout_count++] = layout;
}

/* Arguments that crash or are refused if anything reads them. */
Side ignored_side(void);

void movement_create(Trial *trial);
void movement_fill(Trial *trial);

void reduction_create(Trial *trial);
void reduction_fill(Trial *trial);
void reduction_accept_undefined(Trial *trial);
void reduction_free(Trial *trial);

#endif
