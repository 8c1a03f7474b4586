/* Each layout gives its MPI type and, worked out separately, the offset of every double. */
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "bench.h"

static size_t at_most(size_t value, size_t limit) { return value < limit ? value : limit; }

static size_t square_root(size_t value) {
    size_t root = 1;
    while ((root + 1) * (root + 1) <= value) root++;
    return root;
}

/* Largest power of two up to the root, so that round sizes stay round. */
static size_t short_side(size_t area) {
    size_t side = 1, root = square_root(area);
    while (2 * side <= root) side *= 2;
    return side;
}

static void runs(struct layout *layout, size_t run, size_t period, size_t first) {
    size_t count = layout->elements / run;
    layout->elements = count * run;
    layout->stride = count * period;
    for (size_t i = 0; i < layout->elements; i++) layout->offsets[i] = i / run * period + first + i % run;
}

static void vector(struct layout *layout, size_t run, size_t period) {
    runs(layout, run, period, 0);
    MPI_Type_vector((int)(layout->elements / run), (int)run, (int)period, MPI_DOUBLE, &layout->type);
}

/* A column of a matrix that has three. */
static void strided(struct layout *layout) { vector(layout, 1, 3); }

static void blocks(struct layout *layout) { vector(layout, at_most(layout->elements, 32), 40); }

/* The halo across the fastest axis of a grid: two cells of each row of eight. */
static void face(struct layout *layout) {
    int depth = (int)at_most(layout->elements, 2);
    int planes = (int)short_side(layout->elements / depth), rows = (int)(layout->elements / depth / planes);
    layout->elements = (size_t)planes * rows * depth;
    runs(layout, depth, 8, 1);
    int grid[] = {planes, rows, 8}, halo[] = {planes, rows, depth}, corner[] = {0, 0, 1};
    MPI_Type_create_subarray(3, grid, halo, corner, MPI_ORDER_C, MPI_DOUBLE, &layout->type);
}

/* The halo across the middle axis: one row of each plane of four, without its ghost cells. */
static void plane(struct layout *layout) {
    int planes = (int)short_side(layout->elements), row = (int)(layout->elements / planes);
    layout->elements = (size_t)planes * row;
    runs(layout, row, 4 * (size_t)(row + 2), row + 3);
    int grid[] = {planes, 4, row + 2}, halo[] = {planes, 1, row}, corner[] = {0, 1, 1};
    MPI_Type_create_subarray(3, grid, halo, corner, MPI_ORDER_C, MPI_DOUBLE, &layout->type);
}

/* Mass and velocity out of records of mass, position, velocity and force. */
static void particles(struct layout *layout) {
    enum { RECORD = 10, VELOCITY = 4, SENT = 4 };
    size_t count = layout->elements < SENT ? 1 : layout->elements / SENT;
    layout->elements = count * SENT;
    layout->stride = count * RECORD;
    for (size_t i = 0; i < layout->elements; i++)
        layout->offsets[i] = i / SENT * RECORD + (i % SENT == 0 ? 0 : VELOCITY + i % SENT - 1);
    int lengths[] = {1, 3};
    MPI_Aint starts[] = {0, VELOCITY * sizeof(double)};
    MPI_Datatype types[] = {MPI_DOUBLE, MPI_DOUBLE}, record;
    MPI_Type_create_struct(2, lengths, starts, types, &record);
    MPI_Type_create_hvector((int)count, 1, RECORD * sizeof(double), record, &layout->type);
    MPI_Type_free(&record);
}

/* Runs of one to six doubles, with gaps of one to five. */
static void irregular(struct layout *layout) {
    int *lengths = allocate(layout->elements, sizeof(int)), *starts = allocate(layout->elements, sizeof(int));
    uint64_t state = 0x9e3779b97f4a7c15;
    size_t end = 0;
    int count = 0;
    for (size_t placed = 0; placed < layout->elements; count++) {
        state ^= state << 13, state ^= state >> 7, state ^= state << 17;
        end += 1 + state % 5;
        starts[count] = (int)end;
        lengths[count] = (int)at_most(1 + state / 5 % 6, layout->elements - placed);
        for (int i = 0; i < lengths[count]; i++) layout->offsets[placed++] = end++;
    }
    layout->stride = end;
    MPI_Type_indexed(count, lengths, starts, MPI_DOUBLE, &layout->type);
    free(lengths);
    free(starts);
}

/* A matrix stored by rows and filled by columns. */
static void transpose(struct layout *layout) {
    size_t rows = short_side(layout->elements), columns = layout->elements / rows;
    layout->stride = layout->elements = rows * columns;
    for (size_t i = 0; i < layout->elements; i++) layout->offsets[i] = i % rows * columns + i / rows;
    MPI_Datatype column;
    MPI_Type_vector((int)rows, 1, (int)columns, MPI_DOUBLE, &column);
    MPI_Type_create_hvector((int)columns, 1, sizeof(double), column, &layout->type);
    MPI_Type_free(&column);
}

static const struct {
    const char *name;
    void (*build)(struct layout *layout);
} DERIVED[] = {{"strided", strided},     {"blocks", blocks},       {"face", face},          {"plane", plane},
               {"particles", particles}, {"irregular", irregular}, {"transpose", transpose}};

struct layout layout_create(const char *name, size_t elements) {
    struct layout layout = {MPI_DOUBLE, (int)elements, elements, elements, NULL};
    if (strcmp(name, "contiguous") == 0) return layout;
    for (size_t i = 0; i < sizeof DERIVED / sizeof DERIVED[0]; i++) {
        if (strcmp(name, DERIVED[i].name) != 0 || elements == 0) continue;
        layout.count = 1;
        layout.offsets = allocate(elements + 3 /* one whole particle */, sizeof(size_t));
        DERIVED[i].build(&layout);
        MPI_Datatype bare = layout.type;
        MPI_Type_create_resized(bare, 0, (MPI_Aint)(layout.stride * sizeof(double)), &layout.type);
        MPI_Type_commit(&layout.type);
        MPI_Type_free(&bare);
        return layout;
    }
    fail("no such layout", name);
}

void layout_destroy(struct layout *layout) {
    if (layout->offsets) MPI_Type_free(&layout->type);
    free(layout->offsets);
}
