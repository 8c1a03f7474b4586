/* Trials of the reductions. Every operation here is exact, so the order of combining cannot change a result. */
#include "trial_state.h"

#include <pthread.h>

/* The layouts in use, by which a user operation knows the handle that it is given. */
static const Layout *known[1024];
static pthread_mutex_t known_lock = PTHREAD_MUTEX_INITIALIZER;

static void replace_known(const Layout *old, const Layout *new) {
    pthread_mutex_lock(&known_lock);
    int i = 0;
    while (known[i] != old) CHECK(++i < LENGTH(known), "too many trials at once");
    known[i] = new;
    pthread_mutex_unlock(&known_lock);
}

static const Layout *layout_of(MPI_Datatype type) {
    pthread_mutex_lock(&known_lock);
    int i = 0;
    while (!known[i] || known[i]->type != type) CHECK(++i < LENGTH(known), "a user operation got a foreign datatype");
    const Layout *layout = known[i];
    pthread_mutex_unlock(&known_lock);
    return layout;
}

static uint64_t combine(Operation operation, uint64_t left, uint64_t right) {
    if (operation == BYTE_XOR) return left ^ right;
    if (operation == INT64_MAX_OF) return (int64_t)left > (int64_t)right ? left : right;
    if (operation != USER_AFFINE) return left + right;
    /* Composes the maps x -> low * x + high, which do not commute. */
    uint32_t low = (uint32_t)left * (uint32_t)right, high = (uint32_t)left * (uint32_t)(right >> 32) + (left >> 32);
    return (uint64_t)high << 32 | low;
}

static void apply(Operation operation, const char *in, char *inout, int count, MPI_Datatype type) {
    static MPI_Aint start;
    const Layout plain = {.items = 1, .offsets = &start, .extent = 8};
    const Layout *layout = type == MPI_UINT64_T ? &plain : layout_of(type);
    for (long instance = 0; instance < count; instance++)
        for (long item = 0; item < layout->items; item++) {
            MPI_Aint at = instance * layout->extent + layout->offsets[item];
            uint64_t left, right;
            memcpy(&left, in + at, 8);
            memcpy(&right, inout + at, 8);
            right = combine(operation, left, right);
            memcpy(inout + at, &right, 8);
        }
}

static void user_sum(void *in, void *inout, int *count, MPI_Datatype *type) {
    apply(USER_SUM, in, inout, *count, *type);
}

static void user_affine(void *in, void *inout, int *count, MPI_Datatype *type) {
    apply(USER_AFFINE, in, inout, *count, *type);
}

static void choose_operation(Trial *trial) {
    const struct {
        MPI_Op op;
        Element element;
    } table[OPERATIONS] = {
        [INT_SUM] = {MPI_SUM, ELEMENT(MPI_INT, int)},
        [DOUBLE_SUM] = {MPI_SUM, ELEMENT(MPI_DOUBLE, double)},
        [BYTE_XOR] = {MPI_BXOR, ELEMENT(MPI_BYTE, char)},
        [INT64_MAX_OF] = {MPI_MAX, ELEMENT(MPI_INT64_T, int64_t)},
        [USER_SUM] = {MPI_OP_NULL, ELEMENT(MPI_UINT64_T, uint64_t)},
        [USER_AFFINE] = {MPI_OP_NULL, ELEMENT(MPI_UINT64_T, uint64_t)},
    };
    Operation operation = draw(&trial->shared, OPERATIONS + 1);
    if (operation == OPERATIONS) operation = USER_AFFINE;
    if (operation == BYTE_XOR && trial->plan.bytes > 100000) operation = DOUBLE_SUM;
    trial->operation = operation;
    trial->element = table[operation].element;
    trial->arguments.op = table[operation].op;
    if (operation >= USER_SUM)
        MPI_Op_create(operation == USER_SUM ? user_sum : user_affine, operation == USER_SUM, &trial->arguments.op);
}

/* Divides a reduce_scatter's vector among this group, and returns the length of the whole, in instances. */
static long divide(Trial *trial, long count) {
    const Team *team = trial->team;
    Storage *recv = &trial->recv;
    /* Both groups of an intercommunicator have vectors of one length. */
    long each = team->kind == INTER ? count * team->peers : count;
    for (int rank = 0; rank < team->size; rank++) recv->counts[rank] = each;
    for (int moves = trial->plan.collective == REDUCE_SCATTER ? team->size : 0; moves > 0; moves--) {
        int *from = &recv->counts[draw(&trial->shared, team->size)],
            *to = &recv->counts[draw(&trial->shared, team->size)];
        int moved = draw(&trial->shared, 2) ? *from : draw(&trial->shared, *from + 1);
        *from -= moved;
        *to += moved;
    }
    for (int rank = 0; rank < team->size; rank++) {
        recv->wide_counts[rank] = recv->counts[rank];
        if (rank < team->rank) trial->first += recv->counts[rank] * trial->result.layout->items;
    }
    trial->result.count = recv->counts[team->rank];
    return each * team->size;
}

static void *hold(Storage *storage, const Layout *layout, long count) {
    storage->count = 1;
    storage->blocks[0] = (Block){layout, count, 0};
    storage->buffer = buffer_create(storage->blocks, 1);
    return buffer_address(&storage->buffer);
}

void reduction_create(Trial *trial) {
    choose_operation(trial);
    const Team *team = trial->team;
    bool scatters = traits[trial->plan.collective].send != ONE, rooted = trial->plan.collective == REDUCE;
    long items = (trial->plan.bytes + trial->element.size - 1) / trial->element.size;
    long per_instance = draw_divisor(&trial->shared, items);
    long blocks = !scatters ? 1 : team->kind == INTER ? team->size * team->peers : team->size;
    bool derived = trial->operation >= USER_SUM && draw(&trial->shared, 4) > 0;
    Layout *layout = derived ? layout_draw(&trial->shared, trial->element, per_instance, items / per_instance * blocks)
                             : layout_basic(trial->element);
    replace_known(NULL, storage_keep(&trial->recv, layout));
    trial->result = (Block){layout, items / layout->items, 0};
    long whole = scatters ? divide(trial, trial->result.count) : trial->result.count;

    Side *send = &trial->arguments.send, *recv = &trial->arguments.recv;
    *send = *recv = ignored_side();
    recv->type = layout->type;
    recv->count = trial->result.count;
    recv->narrow.counts = trial->recv.counts;
    recv->wide.counts = trial->recv.wide_counts;
    if (trial->in_place) send->address = MPI_IN_PLACE;
    else if (!trial->is_idle && !(trial->is_root && team->kind == INTER))
        send->address = hold(&trial->send, layout, whole);
    if (!rooted || trial->is_root)
        recv->address = hold(&trial->recv, layout, trial->in_place ? whole : trial->result.count);
}

/* The combination of the operands of the ranks `from` up to but not including `to` of one group. */
typedef struct {
    const Trial *trial;
    int side, from, to;
    long first;
} Fold;

static uint64_t operand(const Fold *fold, int rank, long index) {
    uint64_t bits = mix(fold->trial->data + rank * 2 + fold->side, index);
    return fold->trial->operation <= DOUBLE_SUM ? bits % 2000001 - 1000000
                                                : bits | (fold->trial->operation == USER_AFFINE);
}

static uint64_t folded(const void *context, long index) {
    const Fold *fold = context;
    Operation operation = fold->trial->operation;
    uint64_t value = operand(fold, fold->from, fold->first + index);
    for (int rank = fold->from + 1; rank < fold->to; rank++)
        value = combine(operation, value, operand(fold, rank, fold->first + index));
    double real = (int64_t)value;
    if (operation == DOUBLE_SUM) memcpy(&value, &real, 8);
    return value;
}

static bool has_result(const Trial *trial) {
    return trial->recv.count > 0 && !(trial->plan.collective == EXSCAN && trial->team->rank == 0);
}

void reduction_fill(Trial *trial) {
    const Team *team = trial->team;
    Storage *input = trial->in_place ? &trial->recv : &trial->send;
    Fold own = {trial, team->side, team->rank, team->rank + 1, 0};
    if (input->count) buffer_write(&input->buffer, ACTUAL | EXPECTED, input->blocks, folded, &own);
    Collective collective = trial->plan.collective;
    int end = collective == SCAN ? team->rank + 1 : collective == EXSCAN ? team->rank : team->peers;
    Fold all = {trial, team->kind == INTER && !team->side, 0, end, trial->first};
    if (has_result(trial)) buffer_write(&trial->recv.buffer, EXPECTED, &trial->result, folded, &all);
}

/* Only rank 0's result of an exscan. What follows the result of a reduce_scatter in place is undefined too, but both
 * hosts leave it as it is, and programs rely on that. */
void reduction_accept_undefined(Trial *trial) {
    if (trial->recv.count > 0 && !has_result(trial) && !trial->in_place)
        buffer_accept(&trial->recv.buffer, &trial->result);
}

void reduction_free(Trial *trial) {
    replace_known(trial->result.layout, NULL);
    if (trial->operation >= USER_SUM) MPI_Op_free(&trial->arguments.op);
}
