#include "layout.h"

enum Kind { CONTIG, VECTOR, HVECTOR, INDEXED, HINDEXED, BLOCK_INDEXED, BLOCK_HINDEXED, STRUCT, SUBARRAY_C,
            SUBARRAY_FORTRAN, TRANSPOSE, RESIZED, KINDS };
static const char *const kind_names[KINDS] = {"contig", "vector", "hvector", "indexed", "hindexed", "block-indexed",
    "block-hindexed", "struct", "subarray-c", "subarray-fortran", "transpose", "resized"};

enum Variant { PLAIN, LARGE_BLOCKS, LARGE_COUNT, LARGE_STRIDES, VARIANTS };
static const char *const variant_names[VARIANTS] = {"", "+blocks", "+count", "+strides"};

/* How many bytes the large strides of one buffer may add. */
enum { STRIDE_BUDGET = 1 << 17 };

/* A type under construction: `blocks` blocks of about `length` instances of `base`, about `gap` extents apart. */
typedef struct {
    uint64_t *state;
    const Layout *base;
    Layout *made;
    int blocks, length, gap;
} Draft;

Element element_draw(uint64_t *state, int smallest) {
    const Element elements[] = {
        ELEMENT(MPI_BYTE, char),  ELEMENT(MPI_SHORT, short),     ELEMENT(MPI_INT, int),
        ELEMENT(MPI_INT, int),    ELEMENT(MPI_INT64_T, int64_t), ELEMENT(MPI_DOUBLE, double),
        {"MPI_SHORT_INT", MPI_SHORT_INT, 2, 4}, {"MPI_DOUBLE_INT", MPI_DOUBLE_INT, 8, 8},
    };
    for (;;) {
        Element element = elements[draw(state, LENGTH(elements))];
        if (element.size >= smallest) return element;
    }
}

long draw_divisor(uint64_t *state, long number) {
    long chosen = 1, seen = 0;
    for (long divisor = 1; divisor * divisor <= number; divisor++)
        if (number % divisor == 0 && draw(state, ++seen) == 0) chosen = draw(state, 2) ? divisor : number / divisor;
    return chosen;
}

void shuffle(uint64_t *state, long *values, long count) {
    for (long i = count - 1; i > 0; i--) {
        long other = draw(state, i + 1), kept = values[i];
        values[i] = values[other];
        values[other] = kept;
    }
}

static long smallest_factor(long number) {
    for (long factor = 2; factor * factor <= number; factor++)
        if (number % factor == 0) return factor;
    return number;
}

static void measure(Layout *layout) {
    MPI_Aint lb;
    MPI_Type_get_extent(layout->type, &lb, &layout->extent);
    int width = layout->element.index_offset ? layout->element.index_offset + 4 : layout->element.size;
    layout->low = layout->high = layout->items ? layout->offsets[0] : 0;
    for (long i = 0; i < layout->items; i++) {
        if (layout->offsets[i] < layout->low) layout->low = layout->offsets[i];
        if (layout->offsets[i] + width > layout->high) layout->high = layout->offsets[i] + width;
    }
    CHECK(layout->high - layout->low <= labs(layout->extent), "instances of %s would overlap", layout->name);
}

Layout *layout_basic(Element element) {
    Layout *layout = allocate(1, sizeof *layout);
    *layout = (Layout){.element = element, .type = element.type, .items = 1, .offsets = allocate(1, sizeof(MPI_Aint))};
    snprintf(layout->name, sizeof layout->name, "%s", element.name);
    measure(layout);
    return layout;
}

/* Appends `length` instances of the base to the type map. */
static void place(const Draft *draft, MPI_Aint offset, long length) {
    const Layout *base = draft->base;
    for (long i = 0; i < length; i++)
        for (long item = 0; item < base->items; item++)
            draft->made->offsets[draft->made->items++] = offset + i * base->extent + base->offsets[item];
}

static void resize(Layout *layout, MPI_Aint lb, MPI_Aint extent) {
    MPI_Datatype inner = layout->type;
    MPI_Type_create_resized(inner, lb, extent, &layout->type);
    MPI_Type_free(&inner);
}

static void make_contig(const Draft *draft, bool padded) {
    int count = draft->blocks * draft->length;
    MPI_Aint extent = draft->base->extent;
    MPI_Type_contiguous(count, draft->base->type, &draft->made->type);
    place(draft, 0, count);
    if (padded) resize(draft->made, -extent * draw(draft->state, 2), extent * (count + draft->gap));
}

static void make_vector(const Draft *draft, bool in_bytes) {
    int sign = draw(draft->state, 5) ? 1 : -1, step = sign * (draft->length + draft->gap);
    MPI_Aint stride = step * draft->base->extent + (in_bytes ? sign * draw(draft->state, 4) : 0);
    /* Open MPI takes a stride of -1 byte for the default one. */
    if (stride == -1) stride = step = -2;
    if (in_bytes) MPI_Type_create_hvector(draft->blocks, draft->length, stride, draft->base->type, &draft->made->type);
    else MPI_Type_vector(draft->blocks, draft->length, step, draft->base->type, &draft->made->type);
    for (long block = 0; block < draft->blocks; block++) place(draft, block * stride, draft->length);
}

static void make_struct(const Draft *draft, int *lengths, const MPI_Aint *offsets) {
    MPI_Datatype base = draft->base->type, pair, *types = allocate(draft->blocks, sizeof *types);
    MPI_Type_contiguous(2, base, &pair);
    for (int block = 0; block < draft->blocks; block++) {
        bool paired = lengths[block] % 2 == 0 && draw(draft->state, 2);
        types[block] = paired ? pair : base;
        lengths[block] /= paired ? 2 : 1;
    }
    MPI_Type_create_struct(draft->blocks, lengths, offsets, types, &draft->made->type);
    MPI_Type_free(&pair);
    free(types);
}

static void make_list(const Draft *draft, enum Kind kind) {
    uint64_t *state = draft->state;
    int blocks = draft->blocks, *lengths = allocate(blocks, sizeof(int)), *steps = allocate(blocks, sizeof(int));
    MPI_Aint *offsets = allocate(blocks, sizeof *offsets), extent = draft->base->extent;
    long *order = allocate(blocks, sizeof *order);
    for (int block = 0; block < blocks; block++) lengths[order[block] = block] = draft->length;
    for (int block = 1; block < blocks && kind != BLOCK_INDEXED && kind != BLOCK_HINDEXED; block += 2) {
        int moved = draw(state, draft->length + 1);
        lengths[block] -= moved;
        lengths[block - 1] += moved;
    }
    if (draw(state, 2)) shuffle(state, order, blocks);
    bool in_bytes = kind != INDEXED && kind != BLOCK_INDEXED, askew = in_bytes && draw(state, 3) == 0;
    MPI_Aint next = (draw(state, 7) - 3) * extent;
    for (int i = 0; i < blocks; i++) {
        offsets[order[i]] = next;
        steps[order[i]] = next / extent;
        next += (lengths[order[i]] + draw(state, draft->gap + 1)) * extent + (askew ? draw(state, 4) : 0);
    }
    for (int block = 0; block < blocks; block++) place(draft, offsets[block], lengths[block]);
    MPI_Datatype base = draft->base->type, *made = &draft->made->type;
    if (kind == INDEXED) MPI_Type_indexed(blocks, lengths, steps, base, made);
    if (kind == HINDEXED) MPI_Type_create_hindexed(blocks, lengths, offsets, base, made);
    if (kind == BLOCK_INDEXED) MPI_Type_create_indexed_block(blocks, draft->length, steps, base, made);
    if (kind == BLOCK_HINDEXED) MPI_Type_create_hindexed_block(blocks, draft->length, offsets, base, made);
    if (kind == STRUCT) make_struct(draft, lengths, offsets);
    free(lengths);
    free(steps);
    free(offsets);
    free(order);
}

static void make_subarray(const Draft *draft, bool fortran) {
    /* Dimension 0 varies slowest here; the arguments are reversed for Fortran. */
    int planes = draw_divisor(draft->state, draft->blocks), parts[3] = {planes, draft->blocks / planes, draft->length};
    int sizes[3], starts[3], passed[3][3];
    for (int d = 0; d < 3; d++) {
        int spare = d == 2 ? draft->gap : parts[d] > 2 && draw(draft->state, 2), to = fortran ? 2 - d : d;
        passed[0][to] = sizes[d] = parts[d] + spare;
        passed[1][to] = parts[d];
        passed[2][to] = starts[d] = draw(draft->state, spare + 1);
    }
    MPI_Type_create_subarray(3, passed[0], passed[1], passed[2], fortran ? MPI_ORDER_FORTRAN : MPI_ORDER_C,
                             draft->base->type, &draft->made->type);
    for (long i = starts[0]; i < starts[0] + parts[0]; i++)
        for (long j = starts[1]; j < starts[1] + parts[1]; j++)
            place(draft, ((i * sizes[1] + j) * sizes[2] + starts[2]) * draft->base->extent, parts[2]);
}

static void make_transpose(const Draft *draft) {
    int rows = draft->length, columns = draft->blocks;
    MPI_Aint extent = draft->base->extent;
    Layout column;
    MPI_Type_vector(rows, 1, columns, draft->base->type, &column.type);
    resize(&column, 0, extent);
    MPI_Type_contiguous(columns, column.type, &draft->made->type);
    MPI_Type_free(&column.type);
    resize(draft->made, 0, extent * rows * columns);
    for (long j = 0; j < columns; j++)
        for (long i = 0; i < rows; i++) place(draft, (i * columns + j) * extent, 1);
}

/* A type of `count` instances of `base`, which it consumes. */
static Layout *wrap(uint64_t *state, Layout *base, long count, long instances) {
    enum Kind kind = count ? draw(state, KINDS) : CONTIG;
    enum Variant variant = draw(state, VARIANTS);
    Layout *made = allocate(1, sizeof *made);
    *made = (Layout){.element = base->element, .derived = true};
    made->offsets = allocate(count * base->items, sizeof(MPI_Aint));
    snprintf(made->name, sizeof made->name, "%s%s(%ld %.70s)", kind_names[kind], variant_names[variant], count,
             base->name);

    Draft draft = {state, base, made, .blocks = draw_divisor(state, count), .gap = draw(state, 3)};
    if (variant == LARGE_BLOCKS && count) draft.blocks = smallest_factor(count);
    if (variant == LARGE_COUNT && count) draft.blocks = count;
    if (variant == LARGE_STRIDES) draft.gap += STRIDE_BUDGET / (instances * draft.blocks * base->extent);
    draft.length = count / draft.blocks;
    if (kind == CONTIG || kind == RESIZED) make_contig(&draft, kind == RESIZED);
    else if (kind == VECTOR || kind == HVECTOR) make_vector(&draft, kind == HVECTOR);
    else if (kind == SUBARRAY_C || kind == SUBARRAY_FORTRAN) make_subarray(&draft, kind == SUBARRAY_FORTRAN);
    else if (kind == TRANSPOSE) make_transpose(&draft);
    else make_list(&draft, kind);
    measure(made);
    layout_free(base);
    return made;
}

Layout *layout_draw(uint64_t *state, Element element, long items, long instances) {
    Layout *layout = layout_basic(element);
    if (instances < 1) instances = 1;
    if (items > 0 && draw(state, 4) == 0) {
        long inner = draw_divisor(state, items);
        layout = wrap(state, layout, inner, instances * (items / inner));
    }
    layout = wrap(state, layout, items / layout->items, instances);
    if (items > 0 && draw(state, 12) == 0 && !is_mild()) {
        resize(layout, 0, layout->extent = -layout->extent);
        strncat(layout->name, " backwards", sizeof layout->name - strlen(layout->name) - 1);
    }
    MPI_Type_commit(&layout->type);
    return layout;
}

void layout_free(Layout *layout) {
    if (layout->derived) MPI_Type_free(&layout->type);
    free(layout->offsets);
    free(layout);
}
