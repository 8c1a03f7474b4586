/* Seeded communicators of each kind, with what a trial must know of them. */
#ifndef TEAM_H
#define TEAM_H

#include "entry.h"

typedef enum { WHOLE, SUB, INTER, CARTESIAN, GRAPH, DIST_GRAPH, TEAM_KINDS } TeamKind;
extern const char *const team_names[TEAM_KINDS];

enum { MAX_RANKS = 64, MAX_EDGES = 2 * MAX_RANKS };

typedef struct {
    TeamKind kind;
    MPI_Comm comm;
    /* `peers` is the size of the remote group, if there is one; `side` tells the two groups apart. */
    int rank, size, peers, side;
    /* Receive slot i gets what `sources[i]` has in its send slot `source_slots[i]`. */
    int in_degree, out_degree, sources[MAX_EDGES], source_slots[MAX_EDGES];
} Team;

/* Collective over `parent`, which needs two ranks for an INTER team. A WHOLE team is `parent` itself. */
Team team_create(MPI_Comm parent, TeamKind kind, uint64_t seed);
void team_free(Team *team);
/* Whether the standard defines the collective on this communicator. */
bool team_has(const Team *team, Collective collective);

#endif
