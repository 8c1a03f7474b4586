/* Trials of the collectives that only move data. */
#include "trial_state.h"

/* A block as its sender knows it: the sender's group and rank, and its place in the send buffer. */
typedef struct {
    int side, source, slot;
} Message;

static const Traits *traits_of(const Trial *trial) { return &traits[trial->plan.collective]; }

static bool is_leaf(const Trial *trial) {
    return !trial->is_idle && !(trial->is_root && trial->team->kind == INTER);
}

static bool sends(const Trial *trial) { return traits_of(trial)->flow == FROM_ROOT ? trial->is_root : is_leaf(trial); }

static bool receives(const Trial *trial) {
    if (trial->plan.collective == BCAST && trial->is_root) return false;
    return traits_of(trial)->flow == TO_ROOT ? trial->is_root : is_leaf(trial);
}

static Message outgoing(const Trial *trial, int block) {
    return (Message){trial->team->side, trial->team->rank, traits_of(trial)->send == ONE ? 0 : block};
}

static Message incoming(const Trial *trial, int block) {
    const Team *team = trial->team;
    Flow flow = traits_of(trial)->flow;
    int source = flow == FROM_ROOT ? trial->root : flow == NEIGHBORS ? team->sources[block] : block;
    int slot = traits_of(trial)->send == ONE ? 0 : flow == NEIGHBORS ? team->source_slots[block] : team->rank;
    return (Message){team->kind == INTER && !team->side, source, slot};
}

static uint64_t key_of(uint64_t seed, Message message) {
    return mix(mix(mix(seed, message.side), message.source), message.slot);
}

static long items_of(const Trial *trial, Message message) {
    long granules = trial->items / trial->granule;
    /* The two directions of an intercommunicator need not be alike. */
    if (traits_of(trial)->send < VARIED && traits_of(trial)->recv < VARIED)
        return (message.side && trial->plan.seed % 2 ? granules / 2 : granules) * trial->granule;
    /* An alltoall in place sends as much as it receives. */
    if (trial->in_place && traits_of(trial)->flow == AMONG_ALL && traits_of(trial)->send != ONE &&
        message.source > message.slot)
        message = (Message){0, message.slot, message.source};
    uint64_t state = key_of(trial->plan.seed, message);
    long choice = draw(&state, 4);
    return trial->granule * (choice == 0 ? 0 : choice == 1 ? granules : draw(&state, granules + 1));
}

/* A layout whose number of elements divides `granule`, for blocks of `total` elements in all. */
static Layout *choose_layout(Trial *trial, Storage *storage, long granule, long total) {
    if (draw(&trial->own, 4) == 0) return storage_keep(storage, layout_basic(trial->element));
    long items = draw(&trial->own, 2) && granule ? granule : draw_divisor(&trial->own, granule);
    if (total == 0 && draw(&trial->own, 2) && !is_mild()) items = 0;
    return storage_keep(storage, layout_draw(&trial->own, trial->element, items, items ? total / items : 1));
}

/* Gives the blocks of a v or w call their places: with gaps, and often out of order. */
static void scatter_blocks(Trial *trial, Storage *storage, Shape shape) {
    long order[MAX_EDGES];
    for (int i = 0; i < storage->count; i++) order[i] = i;
    if (draw(&trial->own, 2)) shuffle(&trial->own, order, storage->count);
    long gaps = 1 + draw(&trial->own, 2), next = draw(&trial->own, 4) == 0 ? -1 : 0;
    for (int i = 0; i < storage->count; i++) {
        Block *block = &storage->blocks[order[i]];
        MPI_Aint low, high, displacement = next;
        block_span(block, &low, &high);
        if (shape == TYPED) block->offset = displacement -= low;
        else block->offset = displacement * block->layout->extent;
        next += (shape == TYPED ? high - low : block->count) + draw(&trial->own, gaps);
        storage->offsets[order[i]] = storage->displacements[order[i]] = displacement;
    }
}

static Side lay_out(Trial *trial, Storage *storage, Shape shape, int degree, Message (*message)(const Trial *, int)) {
    storage->count = shape == ONE ? 1 : degree;
    long total = 0;
    for (int i = 0; i < storage->count; i++) total += items_of(trial, message(trial, i));
    long granule = shape >= VARIED ? trial->granule : items_of(trial, message(trial, 0));
    const Layout *layout = choose_layout(trial, storage, granule, total ? total : shape == EACH ? granule : 0);
    long spare_count = draw(&trial->own, 3), count = layout->items ? granule / layout->items : spare_count;
    for (int i = 0; i < storage->count; i++) {
        long items = items_of(trial, message(trial, i));
        if (shape == TYPED) layout = choose_layout(trial, storage, items, items * storage->count);
        count = layout->items ? items / layout->items : spare_count;
        storage->blocks[i] = (Block){layout, count, i * count * layout->extent};
        storage->wide_counts[i] = storage->counts[i] = count;
        storage->types[i] = layout->type;
    }
    if (shape >= VARIED) scatter_blocks(trial, storage, shape);
    storage->buffer = buffer_create(storage->blocks, storage->count);
    Side side = {buffer_address(&storage->buffer), count, layout->type, storage->types,
                 {storage->counts, storage->displacements, storage->offsets},
                 {storage->wide_counts, storage->offsets, storage->offsets}};
    if (shape == ONE && total > 0 && draw(&trial->own, 10) == 0) {
        MPI_Aint address;
        MPI_Get_address(side.address, &address);
        MPI_Type_create_hindexed_block(1, count, &address, layout->type, &storage->absolute);
        side = (Side){.address = MPI_BOTTOM, .count = 1, .type = storage->absolute = committed(storage->absolute)};
    }
    return side;
}

void movement_create(Trial *trial) {
    const Traits *shapes = traits_of(trial);
    const Team *team = trial->team;
    Arguments *arguments = &trial->arguments;
    trial->element = element_draw(&trial->shared, trial->plan.bytes > 100000 ? 4 : 1);
    int unit = element_bytes(trial->element);
    trial->items = (trial->plan.bytes + unit - 1) / unit;
    trial->granule = draw_divisor(&trial->shared, trial->items);

    arguments->send = arguments->recv = ignored_side();
    bool neighbors = shapes->flow == NEIGHBORS, from_root = shapes->flow == FROM_ROOT;
    if (sends(trial) && !(trial->in_place && !from_root))
        arguments->send =
            lay_out(trial, &trial->send, shapes->send, neighbors ? team->out_degree : team->peers, outgoing);
    if (receives(trial) && !(trial->in_place && from_root))
        arguments->recv =
            lay_out(trial, &trial->recv, shapes->recv, neighbors ? team->in_degree : team->peers, incoming);
    if (trial->in_place) (from_root ? &arguments->recv : &arguments->send)->address = MPI_IN_PLACE;
    if (trial->plan.collective == BCAST && !trial->is_root) arguments->send = arguments->recv;
    /* Hosts check the type and count of a rank that passes MPI_PROC_NULL. */
    if (trial->is_idle) {
        arguments->send.type = arguments->recv.type = MPI_INT;
        arguments->send.count = arguments->recv.count = draw(&trial->own, 2);
    }
}

static uint64_t keyed(const void *key, long index) {
    return (*(const uint64_t *)key + index) * 0x9e3779b97f4a7c15u >> 3;
}

static void write_message(Trial *trial, Storage *storage, int copies, int block, Message message) {
    uint64_t key = key_of(trial->data, message);
    if (message.source != MPI_PROC_NULL) buffer_write(&storage->buffer, copies, &storage->blocks[block], keyed, &key);
}

void movement_fill(Trial *trial) {
    for (int i = 0; i < trial->send.count; i++)
        write_message(trial, &trial->send, ACTUAL | EXPECTED, i, outgoing(trial, i));
    for (int i = 0; i < trial->recv.count; i++) {
        write_message(trial, &trial->recv, EXPECTED, i, incoming(trial, i));
        if (trial->in_place && (traits_of(trial)->send != ONE || i == trial->team->rank))
            write_message(trial, &trial->recv, ACTUAL, i, outgoing(trial, i));
    }
}
