/* Programs that finish only if collectives and the host advance each other. Needs 5 ranks and a shared folder. */
#include "trial.h"

#include <unistd.h>

static void ibarrier_advances_inside_recv(MPI_Comm comm, int rank, int size) {
    MPI_Request barrier;
    for (int message = 1; message <= 3; message++) {
        if (rank != 0) {
            MPI_Send(&message, 1, MPI_INT, 0, message, comm);
            if (message == 1) MPI_Ibarrier(comm, &barrier);
            if (message == 2) MPI_Wait(&barrier, MPI_STATUS_IGNORE);
            continue;
        }
        if (message == 3) MPI_Ibarrier(comm, &barrier);
        for (int from = 1, got; from < size; from++) {
            MPI_Recv(&got, 1, MPI_INT, from, message, comm, MPI_STATUS_IGNORE);
            CHECK_EQUAL(got, message);
        }
    }
    MPI_Wait(&barrier, MPI_STATUS_IGNORE);
}

static void barrier_advances_the_host(MPI_Comm comm, int rank, int size) {
    (void)size;
    enum { COUNT = 2 << 20 };
    int *values = allocate(COUNT, sizeof *values);
    MPI_Request request = MPI_REQUEST_NULL;
    FILL(values, COUNT, rank == 1 ? i : SENTINEL);
    if (rank == 0) MPI_Irecv(values, COUNT, MPI_INT, 1, 0, comm, &request);
    if (rank == 1) MPI_Ssend(values, COUNT, MPI_INT, 0, 0, comm);
    MPI_Barrier(comm);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK_EACH(values, COUNT, rank < 2 ? i : SENTINEL);
    free(values);
}

/* Ranks signal to each other through files, so as to stay outside MPI. */
static const char *signal_name(int signal, int rank) {
    static char name[40];
    snprintf(name, sizeof name, "signal-%d-%d", signal, rank);
    return name;
}

static void raise_signal(int signal, int rank) {
    FILE *file = fopen(signal_name(signal, rank), "w");
    CHECK(file && fclose(file) == 0, "cannot write to the working folder");
}

static bool is_raised(int signal, int rank) { return access(signal_name(signal, rank), F_OK) == 0; }

static void nobody_needs_a_rank_that_has_left(MPI_Comm comm, int rank, int size) {
    if (rank == 0) sleep_ms(100);
    MPI_Barrier(comm);
    raise_signal(size, rank);
    for (int other = 0, waited = 0; other < size; other++)
        for (; !is_raised(size, other); sleep_ms(5))
            CHECK(++waited < 6000, "rank %d cannot leave the barrier while this one is outside MPI", other);
}

static void barrier_waits_for_every_rank(MPI_Comm comm, int rank, int size) {
    for (int late = 0; late < size; late++)
        EACH_FORM(form) {
            int signal = 100 + form;
            if (rank == late) sleep_ms(20), raise_signal(signal, late);
            CALL(form, BARRIER, comm);
            CHECK(is_raised(signal, late), "a %s barrier ended before rank %d came", form_names[form], late);
        }
}

static void blocking_call_overtakes_a_pending_one(MPI_Comm comm, int rank, int size) {
    (void)rank;
    int one = 1, pending = SENTINEL, blocking = SENTINEL;
    MPI_Request request;
    MPI_Iallreduce(&one, &pending, 1, MPI_INT, MPI_SUM, comm, &request);
    MPI_Allreduce(&one, &blocking, 1, MPI_INT, MPI_SUM, comm);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK_EQUAL(pending, size);
    CHECK_EQUAL(blocking, size);
}

static void starting_never_waits_for_a_peer(MPI_Comm comm, int rank, int size) {
    MPI_Comm fresh;
    MPI_Request request;
    int sum = 1;
    MPI_Comm_dup(comm, &fresh);
    if (rank > 0) MPI_Recv(NULL, 0, MPI_INT, rank - 1, 0, comm, MPI_STATUS_IGNORE);
    MPI_Iallreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, fresh, &request);
    if (rank + 1 < size) MPI_Ssend(NULL, 0, MPI_INT, rank + 1, 0, comm);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK_EQUAL(sum, size);
    MPI_Comm_free(&fresh);
}

enum { AT_ONCE = 6 };
static const Collective heavy[AT_ONCE] = {BCAST, ALLREDUCE, ALLTOALL, BCAST, GATHER, ALLGATHERV};

/* Rank 0 starts all calls in reverse. The others finish each before they start the next, so that the calls that rank 0
 * has started first, which are larger than any pool, must not hold up its last. */
static void run_against_rank_0(const Team teams[AT_ONCE], Form form, int rank) {
    Trial *trials[AT_ONCE];
    MPI_Request requests[AT_ONCE];
    for (int i = 0; i < AT_ONCE; i++)
        trials[i] = trial_create(&teams[i], (Plan){heavy[i], form, i, 1500000, i}, &requests[i]);
    for (int step = 0; step < AT_ONCE; step++) {
        int i = rank == 0 ? AT_ONCE - 1 - step : step;
        trial_begin(trials[i], &requests[i]);
        if (form == PERSISTENT) MPI_Start(&requests[i]);
        if (rank != 0) MPI_Wait(&requests[i], MPI_STATUS_IGNORE);
    }
    for (int i = AT_ONCE - 1; i >= 0; i--) {
        MPI_Wait(&requests[i], MPI_STATUS_IGNORE);
        trial_verify(trials[i]);
        trial_free(trials[i], &requests[i]);
    }
}

static void persistent_calls_start_in_any_order(MPI_Comm comm, int rank, int size) {
    (void)size;
    Team teams[AT_ONCE];
    FILL(teams, AT_ONCE, team_create(comm, WHOLE, 0));
    run_against_rank_0(teams, PERSISTENT, rank);
}

static void communicators_do_not_starve_each_other(MPI_Comm comm, int rank, int size) {
    (void)size;
    Team teams[AT_ONCE];
    FILL(teams, AT_ONCE, team_create(comm, SUB, i));
    run_against_rank_0(teams, NONBLOCKING, rank);
    for (int i = 0; i < AT_ONCE; i++) team_free(&teams[i]);
}

static void thousands_of_calls_are_pending(MPI_Comm comm, int rank, int size) {
    enum { PENDING = 2000 };
    static int sums[PENDING];
    static MPI_Request requests[PENDING];
    if (rank == 1) sleep_ms(50);
    FILL(sums, PENDING, i + rank);
    for (int i = 0; i < PENDING; i++) MPI_Iallreduce(MPI_IN_PLACE, &sums[i], 1, MPI_INT, MPI_SUM, comm, &requests[i]);
    for (int i = PENDING - 1; i >= 0; i--) MPI_Wait(&requests[i], MPI_STATUS_IGNORE);
    CHECK_EACH(sums, PENDING, size * i + size * (size - 1) / 2);
}

static void root_runs_far_ahead(MPI_Comm comm, int rank, int size) {
    if (rank == size - 1) sleep_ms(50);
    for (int call = 0; call < 5000; call++) {
        int values[100], count = 1 + call % 100;
        FILL(values, count, rank == 0 ? call + i : SENTINEL);
        MPI_Bcast(values, count, MPI_INT, 0, comm);
        CHECK_EACH(values, count, call + i);
    }
}

int main(int argc, char **argv) {
    test_begin(argc, argv);
    const Part parts[] = {
        PART(ibarrier_advances_inside_recv, 3),         PART(barrier_advances_the_host, 3),
        PART(nobody_needs_a_rank_that_has_left, 3),     PART(blocking_call_overtakes_a_pending_one, 3),
        PART(persistent_calls_start_in_any_order, 3),   PART(communicators_do_not_starve_each_other, 3),
        PART(thousands_of_calls_are_pending, 3),        PART(root_runs_far_ahead, 3),
        PART(ibarrier_advances_inside_recv, 5),         PART(barrier_advances_the_host, 5),
        PART(nobody_needs_a_rank_that_has_left, 5),     PART(blocking_call_overtakes_a_pending_one, 5),
        PART(barrier_waits_for_every_rank, 5),          PART(starting_never_waits_for_a_peer, 5),
    };
    run_parts(parts, LENGTH(parts));
    return test_end();
}
