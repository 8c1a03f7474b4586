/* Neighbourhoods with repeated and missing neighbours. Needs 6 ranks. */
#include "entry.h"

enum { SLOTS = 6 };

/* Runs the plain, v and w calls in each form with one int a slot, `100 * rank + slot`, and then frees the topology. */
static void check_exchanges(MPI_Comm topology, int rank, Collective first, Collective last, int slots,
                            const int *want) {
    int sent[SLOTS], received[SLOTS], ones[SLOTS], steps[SLOTS];
    MPI_Aint offsets[SLOTS];
    MPI_Datatype ints[SLOTS];
    FILL(sent, SLOTS, first == NEIGHBOR_ALLGATHER ? rank : 100 * rank + i);
    FILL(ones, SLOTS, 1);
    FILL(steps, SLOTS, i);
    FILL(offsets, SLOTS, i * sizeof(int));
    FILL(ints, SLOTS, MPI_INT);
    Side send = {.address = sent, .count = 1, .type = MPI_INT, .types = ints, .narrow = {ones, steps, offsets}},
         recv = send;
    recv.address = received;
    for (Collective collective = first; collective <= last; collective++)
        EACH_FORM(form) {
            set_context("%s %s with %d slots", form_names[form], traits[collective].name, slots);
            FILL(received, SLOTS, SENTINEL);
            CALL(form, collective, topology, .send = send, .recv = recv);
            CHECK_EACH(received, SLOTS, i < slots ? want[i] : SENTINEL);
        }
    MPI_Comm_free(&topology);
}

static MPI_Comm symmetric_graph(MPI_Comm comm, int degree, const int *neighbors) {
    const int weights[SLOTS] = {0};
    MPI_Dist_graph_create_adjacent(comm, degree, neighbors, weights, degree, neighbors, weights, MPI_INFO_NULL, false,
                                   &comm);
    return comm;
}

static void short_periodic_dimensions(MPI_Comm comm, int rank, int size) {
    (void)size;
    const int shapes[][3] = {{4, 1, 1}, {2, 2, 1}};
    for (int shape = 0; shape < LENGTH(shapes); shape++) {
        MPI_Comm torus;
        int neighbors[SLOTS], want[SLOTS];
        MPI_Cart_create(comm, 3, shapes[shape], (int[]){1, 1, 1}, false, &torus);
        for (int d = 0; d < 3; d++) MPI_Cart_shift(torus, d, 1, &neighbors[2 * d], &neighbors[2 * d + 1]);
        FILL(want, SLOTS, 100 * neighbors[i] + (i ^ 1));
        check_exchanges(torus, rank, NEIGHBOR_ALLTOALL, NEIGHBOR_ALLTOALLW, SLOTS, want);
    }
}

static void duplicate_edges_match_in_order(MPI_Comm comm, int rank, int size) {
    (void)size;
    int other = 1 - rank;
    MPI_Comm graph = symmetric_graph(comm, 2, (int[]){other, other});
    check_exchanges(graph, rank, NEIGHBOR_ALLTOALL, NEIGHBOR_ALLTOALLW, 2, (int[]){100 * other, 100 * other + 1});
}

static void null_neighbors_in_a_tree(MPI_Comm comm, int rank, int size) {
    const int want[6][3] = {{-1, 1, 2}, {0, 3, 4}, {0, 5, -1}, {1, -1, -1}, {1, -1, -1}, {2, -1, -1}};
    int neighbors[] = {rank == 0 ? size : (rank - 1) / 2, 2 * rank + 1, 2 * rank + 2};
    FILL(neighbors, 3, neighbors[i] < size ? neighbors[i] : MPI_PROC_NULL);
    check_exchanges(symmetric_graph(comm, 3, neighbors), rank, NEIGHBOR_ALLGATHER, NEIGHBOR_ALLGATHERV, 3, want[rank]);
}

static void ends_of_a_line(MPI_Comm comm, int rank, int size) {
    const int want[3][2] = {{-1, 1}, {0, 2}, {1, -1}};
    MPI_Comm line;
    MPI_Cart_create(comm, 1, &size, (int[]){0}, false, &line);
    check_exchanges(line, rank, NEIGHBOR_ALLGATHER, NEIGHBOR_ALLGATHERV, 2, want[rank]);
}

int main(int argc, char **argv) {
    test_begin(argc, argv);
    const Part parts[] = {PART(short_periodic_dimensions, 4), PART(duplicate_edges_match_in_order, 2),
                          PART(ends_of_a_line, 3), PART(null_neighbors_in_a_tree, 6)};
    run_parts(parts, LENGTH(parts));
    return test_end();
}
