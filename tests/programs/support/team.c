#include "team.h"

const char *const team_names[TEAM_KINDS] = {"world", "sub", "inter", "cartesian", "graph", "dist_graph"};

static void add_source(Team *team, int source, int slot) {
    team->sources[team->in_degree] = source;
    team->source_slots[team->in_degree++] = slot;
}

/* Two uneven groups, interleaved in the parent. */
static void make_inter(Team *team, MPI_Comm parent) {
    MPI_Comm group;
    team->side = team->rank % 3 == 1;
    MPI_Comm_split(parent, team->side, 0, &group);
    MPI_Intercomm_create(group, 0, parent, !team->side, 99, &team->comm);
    MPI_Comm_free(&group);
}

static void make_cartesian(Team *team, MPI_Comm parent, uint64_t seed) {
    int dimensions = 1 + draw(&seed, 3), sizes[3] = {0}, periodic[3];
    MPI_Dims_create(team->size, dimensions, sizes);
    for (int d = 0; d < dimensions; d++) periodic[d] = draw(&seed, 3) > 0 && (sizes[d] > 2 || !is_mild());
    MPI_Cart_create(parent, dimensions, sizes, periodic, 0, &team->comm);
    for (int d = 0; d < dimensions; d++) {
        int below, above;
        MPI_Cart_shift(team->comm, d, 1, &below, &above);
        add_source(team, below, 2 * d + 1);
        add_source(team, above, 2 * d);
    }
    team->out_degree = team->in_degree;
}

/* A graph is symmetric. A distributed one also has one-way edges, loops and duplicates. */
static int edges_between(const Team *team, uint64_t seed, int from, int to) {
    if (team->kind == GRAPH) return from != to && (mix(seed, from + to) + mix(seed, from * to)) % 3 > 0;
    return mix(mix(seed, from), to) % 5 / 2;
}

/* Lists a rank's destinations from the rank itself upwards, and returns their number. */
static int list_destinations(const Team *team, uint64_t seed, int from, int *list) {
    int count = 0;
    for (int step = 0; step < team->size; step++) {
        int to = (from + step) % team->size;
        for (int edge = edges_between(team, seed, from, to); edge > 0; edge--) list[count++] = to;
    }
    return count;
}

static void make_graph(Team *team, MPI_Comm parent, uint64_t seed) {
    int list[MAX_EDGES], ends[MAX_RANKS], *all = allocate(MAX_RANKS * MAX_EDGES, sizeof *all), total = 0;
    for (int step = 0; step < team->size; step++) {
        int from = (team->rank + step) % team->size, count = list_destinations(team, seed, from, list);
        for (int slot = 0; slot < count; slot++)
            if (list[slot] == team->rank) add_source(team, from, slot);
        ends[step] = total += list_destinations(team, seed, step, all + total);
    }
    team->out_degree = list_destinations(team, seed, team->rank, list);
    int weights[MAX_EDGES] = {0};
    if (team->kind == GRAPH) MPI_Graph_create(parent, team->size, ends, all, 0, &team->comm);
    else MPI_Dist_graph_create_adjacent(parent, team->in_degree, team->sources, weights, team->out_degree, list,
                                        weights, MPI_INFO_NULL, 0, &team->comm);
    free(all);
}

Team team_create(MPI_Comm parent, TeamKind kind, uint64_t seed) {
    Team team = {.kind = kind, .comm = parent};
    MPI_Comm_rank(parent, &team.rank);
    MPI_Comm_size(parent, &team.size);
    CHECK(team.size <= MAX_RANKS, "the test programs take at most %d ranks", MAX_RANKS);
    /* A sub-communicator leaves out every fourth rank and shuffles the rest, so nodes are not consecutive in it. */
    if (kind == SUB) MPI_Comm_split(parent, team.rank % 4 == 3, mix(seed, team.rank) % 1000, &team.comm);
    if (kind == INTER) make_inter(&team, parent);
    if (kind == CARTESIAN) make_cartesian(&team, parent, seed);
    if (kind == GRAPH || kind == DIST_GRAPH) make_graph(&team, parent, seed);
    MPI_Comm_rank(team.comm, &team.rank);
    MPI_Comm_size(team.comm, &team.size);
    team.peers = team.size;
    if (kind == INTER) MPI_Comm_remote_size(team.comm, &team.peers);
    return team;
}

void team_free(Team *team) {
    if (team->kind != WHOLE) MPI_Comm_free(&team->comm);
}

bool team_has(const Team *team, Collective collective) {
    if (traits[collective].flow == NEIGHBORS) return team->kind >= CARTESIAN;
    return team->kind != INTER || (collective != SCAN && collective != EXSCAN);
}
