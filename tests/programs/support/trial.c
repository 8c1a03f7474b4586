#include "trial_state.h"

Side ignored_side(void) {
    void *unmapped = (void *)64;
    return (Side){
        unmapped, -7, MPI_DATATYPE_NULL, unmapped, {unmapped, unmapped, unmapped}, {unmapped, unmapped, unmapped}};
}

static void describe(const Trial *trial) {
    const Plan *plan = &trial->plan;
    const Storage *send = &trial->send, *recv = &trial->recv;
    set_context("%s %s%s%s on %s (rank %d of %d), seed %#lx, %ld bytes, root %d, operation %d, send %s, receive %s",
                form_names[plan->form], traits[plan->collective].name, trial->arguments.wide ? " (wide)" : "",
                trial->in_place ? " in place" : "", team_names[trial->team->kind], trial->team->rank, trial->team->size,
                (unsigned long)plan->seed, plan->bytes, trial->arguments.root, trial->operation,
                send->layout_count ? send->layouts[0]->name : "-", recv->layout_count ? recv->layouts[0]->name : "-");
}

static void choose_root(Trial *trial) {
    const Team *team = trial->team;
    bool inter = team->kind == INTER, in_root_group = !inter || team->side == trial->plan.root % 2;
    trial->root_side = inter ? trial->plan.root % 2 : 0;
    trial->root = trial->plan.root / (inter ? 2 : 1) % (in_root_group ? team->size : team->peers);
    trial->arguments.root = trial->root;
    Flow flow = traits[trial->plan.collective].flow;
    if (flow != FROM_ROOT && flow != TO_ROOT) return;
    trial->is_root = in_root_group && team->rank == trial->root;
    trial->is_idle = inter && in_root_group && !trial->is_root;
    if (inter && in_root_group) trial->arguments.root = trial->is_root ? MPI_ROOT : MPI_PROC_NULL;
}

Trial *trial_create(const Team *team, Plan plan, MPI_Request *request) {
    Trial *trial = allocate(1, sizeof *trial);
    trial->team = team;
    trial->plan = plan;
    trial->shared = plan.seed;
    trial->own = mix(plan.seed, 1000 + world_rank);
    trial->data = mix(plan.seed, 2);
    trial->send.absolute = trial->recv.absolute = MPI_DATATYPE_NULL;
    trial->arguments =
        (Arguments){.collective = plan.collective, .comm = team->comm, .wide = draw(&trial->own, 3) == 0};
    choose_root(trial);
    trial->in_place = draw(&trial->shared, 3) == 0 && team->kind != INTER && plan.collective > BCAST &&
                      traits[plan.collective].flow != NEIGHBORS &&
                      (traits[plan.collective].flow == AMONG_ALL || trial->is_root);
    if (is_reduction(plan.collective)) reduction_create(trial);
    else if (plan.collective != BARRIER) movement_create(trial);
    describe(trial);
    *request = MPI_REQUEST_NULL;
    if (plan.form == PERSISTENT) CHECK_EQUAL(enter(&trial->arguments, PERSISTENT, request), MPI_SUCCESS);
    return trial;
}

void trial_begin(Trial *trial, MPI_Request *request) {
    describe(trial);
    trial->data = mix(trial->data, 3);
    /* Each buffer of each rank has its own sentinel, so a gap that is copied shows. */
    buffer_clear(&trial->send.buffer, 0x40 + world_rank);
    buffer_clear(&trial->recv.buffer, 0xa0 + world_rank);
    if (is_reduction(trial->plan.collective)) reduction_fill(trial);
    else if (trial->plan.collective != BARRIER) movement_fill(trial);
    if (trial->plan.form != PERSISTENT) CHECK_EQUAL(enter(&trial->arguments, trial->plan.form, request), MPI_SUCCESS);
}

void trial_verify(Trial *trial) {
    describe(trial);
    if (is_reduction(trial->plan.collective)) reduction_accept_undefined(trial);
    buffer_verify(&trial->recv.buffer, "the receive buffer");
    buffer_verify(&trial->send.buffer, "the send buffer");
}

static void storage_free(Storage *storage) {
    if (storage->absolute != MPI_DATATYPE_NULL) MPI_Type_free(&storage->absolute);
    for (int i = 0; i < storage->layout_count; i++) layout_free(storage->layouts[i]);
    buffer_free(&storage->buffer);
}

void trial_free(Trial *trial, MPI_Request *request) {
    if (trial->plan.form == PERSISTENT) CHECK_EQUAL(MPI_Request_free(request), MPI_SUCCESS);
    CHECK(*request == MPI_REQUEST_NULL, "a request that has ended is not null");
    if (is_reduction(trial->plan.collective)) reduction_free(trial);
    storage_free(&trial->send);
    storage_free(&trial->recv);
    free(trial);
}

void trial_run(const Team *team, Plan plan) {
    MPI_Request request;
    Trial *trial = trial_create(team, plan, &request);
    for (int starts = plan.form == PERSISTENT ? 2 : 1; starts > 0; starts--) {
        trial_begin(trial, &request);
        if (plan.form == PERSISTENT) CHECK_EQUAL(MPI_Start(&request), MPI_SUCCESS);
        CHECK_EQUAL(MPI_Wait(&request, MPI_STATUS_IGNORE), MPI_SUCCESS);
        trial_verify(trial);
    }
    trial_free(trial, &request);
}
