/* A seeded call of a collective, with its own layout on each rank, and the result that the standard defines for it. */
#ifndef TRIAL_H
#define TRIAL_H

#include "layout.h"
#include "team.h"

/* The same on all ranks. */
typedef struct {
    Collective collective;
    Form form;
    uint64_t seed;
    /* About the size of a block. */
    long bytes;
    /* Taken modulo the number of ranks. */
    int root;
} Plan;

typedef struct Trial Trial;

/* Makes types and buffers, and for a persistent call its request. */
Trial *trial_create(const Team *team, Plan plan, MPI_Request *request);
/* Fills the buffers with new values, and makes the call unless it is persistent. */
void trial_begin(Trial *trial, MPI_Request *request);
/* Checks every byte of both buffers, once the call is complete. */
void trial_verify(Trial *trial);
void trial_free(Trial *trial, MPI_Request *request);

/* All of the above; a persistent request is started twice. */
void trial_run(const Team *team, Plan plan);

#endif
