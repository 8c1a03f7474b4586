/* Packs and unpacks at least `types=N` random datatypes through collectives on one rank. The result must be what the
 * type map says, which is worked out here from the host's extents. The host's MPI_Pack must agree too, on all types but
 * those with a feature that it is known to get wrong. */
#include "check.h"

enum { MOST_BYTES = 1 << 14, MOST_PARTS = 4, MOST_DEPTH = 3 };

enum { EMPTY_FIELD = 1, STRIDE_OF_MINUS_ONE = 2, NEGATIVE_EXTENT = 4, OVERLAPPING_BLOCKS = 8 };
#if defined(OPEN_MPI) && OMPI_MAJOR_VERSION >= 5
/* As 4.1, and it also differs from the type map on some vectors whose blocks overlap. */
enum { HOST_GETS_WRONG = EMPTY_FIELD | STRIDE_OF_MINUS_ONE | OVERLAPPING_BLOCKS };
#elif defined(OPEN_MPI)
/* It packs several structs without the extent that an empty field gave them, and takes -1 for the default stride. */
enum { HOST_GETS_WRONG = EMPTY_FIELD | STRIDE_OF_MINUS_ONE };
#else
/* MPICH may divide by the size of an empty field, and misplaces repeats of a type with a negative extent. */
enum { HOST_GETS_WRONG = EMPTY_FIELD | NEGATIVE_EXTENT };
#endif

typedef struct {
    MPI_Datatype handle;
    bool derived;
    /* Of this type or any in it. */
    int features;
    MPI_Aint extent;
    /* The offset of each byte, in packed order; none are kept past MOST_BYTES. */
    long size;
    MPI_Aint *map;
    char name[600];
} Type;

static uint64_t state;
static long between(long low, long high) { return low + draw(&state, high - low + 1); }

static void append(Type *type, const Type *inner, MPI_Aint offset, long count) {
    for (long i = 0; i < count; i++)
        for (long byte = 0; byte < inner->size; byte++, type->size++)
            if (type->size < MOST_BYTES) type->map[type->size] = offset + i * inner->extent + inner->map[byte];
}

#define NAME(type, ...) \
    snprintf((type)->name + strlen((type)->name), sizeof(type)->name - strlen((type)->name), __VA_ARGS__)

static void type_free(Type *type) {
    if (type->derived) MPI_Type_free(&type->handle);
    free(type->map);
}

static Type type_draw(int depth);

static void make_named(Type *type) {
#define NAMED(handle, first, second) {#handle, handle, first, second}
    const struct {
        const char *name;
        MPI_Datatype handle;
        int bytes, index_offset;
    } table[] = {NAMED(MPI_CHAR, 1, 0), NAMED(MPI_SHORT, 2, 0), NAMED(MPI_INT, 4, 0), NAMED(MPI_DOUBLE, 8, 0),
                 NAMED(MPI_C_DOUBLE_COMPLEX, 16, 0), NAMED(MPI_SHORT_INT, 2, 4), NAMED(MPI_DOUBLE_INT, 8, 8)};
    int which = draw(&state, LENGTH(table));
    type->handle = table[which].handle;
    for (int i = 0; i < table[which].bytes; i++) type->map[type->size++] = i;
    for (int i = 0; i < 4 && table[which].index_offset; i++) type->map[type->size++] = table[which].index_offset + i;
    NAME(type, "%s", table[which].name + 4);
}

static void make_vector(Type *type, const Type *inner) {
    int count = between(0, 6), length = between(0, 4), in_bytes = draw(&state, 2);
    MPI_Aint stride = in_bytes ? between(-40, 120) : between(-5, 8);
    if (in_bytes) MPI_Type_create_hvector(count, length, stride, inner->handle, &type->handle);
    else MPI_Type_vector(count, length, stride, inner->handle, &type->handle);
    for (int i = 0; i < count; i++) append(type, inner, i * stride * (in_bytes ? 1 : inner->extent), length);
    MPI_Aint step = stride * (in_bytes ? 1 : inner->extent);
    if (step == -1) type->features |= STRIDE_OF_MINUS_ONE;
    if (count > 1 && labs(step) < length * labs(inner->extent)) type->features |= OVERLAPPING_BLOCKS;
    NAME(type, "%svector(%d, %d, %ld", in_bytes ? "h" : "", count, length, (long)stride);
}

static void make_indexed(Type *type, const Type *inner) {
    int count = between(0, MOST_PARTS), in_bytes = draw(&state, 2), uniform = draw(&state, 2), length = between(0, 3);
    int lengths[MOST_PARTS], steps[MOST_PARTS];
    MPI_Aint offsets[MOST_PARTS];
    NAME(type, "%sindexed%s(", in_bytes ? "h" : "", uniform ? "_block" : "");
    for (int i = 0; i < count; i++) {
        lengths[i] = uniform ? length : between(0, 3);
        steps[i] = between(-6, 14);
        offsets[i] = in_bytes ? between(-100, 300) : steps[i] * inner->extent;
        append(type, inner, offsets[i], lengths[i]);
        NAME(type, "%d@%ld ", lengths[i], in_bytes ? (long)offsets[i] : steps[i]);
    }
    if (in_bytes && uniform) MPI_Type_create_hindexed_block(count, length, offsets, inner->handle, &type->handle);
    else if (in_bytes) MPI_Type_create_hindexed(count, lengths, offsets, inner->handle, &type->handle);
    else if (uniform) MPI_Type_create_indexed_block(count, length, steps, inner->handle, &type->handle);
    else MPI_Type_indexed(count, lengths, steps, inner->handle, &type->handle);
}

static void make_struct(Type *type, const Type *last, int depth) {
    int count = between(1, MOST_PARTS), lengths[MOST_PARTS];
    MPI_Aint offsets[MOST_PARTS];
    MPI_Datatype handles[MOST_PARTS];
    Type fields[MOST_PARTS];
    NAME(type, "struct(");
    for (int i = 0; i < count; i++) {
        fields[i] = i + 1 < count ? type_draw(draw(&state, depth)) : *last;
        handles[i] = fields[i].handle;
        type->features |= fields[i].features | (fields[i].size == 0 ? EMPTY_FIELD : 0);
        lengths[i] = between(0, 3);
        offsets[i] = between(-100, 300);
        append(type, &fields[i], offsets[i], lengths[i]);
        NAME(type, "%d@%ld %.150s ", lengths[i], (long)offsets[i], i + 1 < count ? fields[i].name : "");
    }
    MPI_Type_create_struct(count, lengths, offsets, handles, &type->handle);
    for (int i = 0; i + 1 < count; i++) type_free(&fields[i]);
}

/* A subarray or a darray: both take some indices of each dimension. */
static void make_array(Type *type, const Type *inner, bool distributed) {
    int dimensions = between(1, 3), fortran = draw(&state, 2), processes = 1, process = 0, elements = 1;
    int sizes[3], parts[3], starts[3], ways[3], arguments[3], grid[3];
    bool taken[3][6];
    NAME(type, "%s(%s", distributed ? "darray" : "subarray", fortran ? "fortran" : "c");
    for (int d = 0; d < dimensions; d++) {
        elements *= sizes[d] = between(1, 6);
        parts[d] = between(1, sizes[d]);
        starts[d] = between(0, sizes[d] - parts[d]);
        int way = draw(&state, 3), explicit = draw(&state, 2);
        ways[d] = (int[]){MPI_DISTRIBUTE_NONE, MPI_DISTRIBUTE_BLOCK, MPI_DISTRIBUTE_CYCLIC}[way];
        processes *= grid[d] = way == 0 ? 1 : between(1, 3);
        int place = draw(&state, grid[d]),
            block = (way == 2 ? 1 : (sizes[d] + grid[d] - 1) / grid[d]) + explicit * between(0, 2);
        arguments[d] = explicit && way ? block : MPI_DISTRIBUTE_DFLT_DARG;
        process = process * grid[d] + place;
        FILL(taken[d], sizes[d],
             distributed ? i / block % grid[d] == place : i >= starts[d] && i < starts[d] + parts[d]);
        if (distributed) NAME(type, " %d:%c%d:%d/%d", sizes[d], "nbc"[way], block, place, grid[d]);
        else NAME(type, " %d:%d+%d", sizes[d], starts[d], parts[d]);
    }
    int order = fortran ? MPI_ORDER_FORTRAN : MPI_ORDER_C;
    if (distributed)
        MPI_Type_create_darray(processes, process, dimensions, sizes, ways, arguments, grid, order, inner->handle,
                               &type->handle);
    else MPI_Type_create_subarray(dimensions, sizes, parts, starts, order, inner->handle, &type->handle);
    for (int element = 0; element < elements; element++) {
        bool inside = true;
        for (int i = 0, rest = element; i < dimensions; i++) {
            int d = fortran ? i : dimensions - 1 - i;
            inside &= taken[d][rest % sizes[d]];
            rest /= sizes[d];
        }
        append(type, inner, element * inner->extent, inside);
    }
}

/* Contiguous, resized or dup. */
static void make_wrapper(Type *type, const Type *inner) {
    int which = draw(&state, 5), count = which < 2 ? between(0, 5) : 1;
    long lb = between(-20, 20), extent = draw(&state, 8) ? between(-30, 100) : 0;
    if (which < 2) MPI_Type_contiguous(count, inner->handle, &type->handle), NAME(type, "contiguous(%d", count);
    else if (which == 2) MPI_Type_dup(inner->handle, &type->handle), NAME(type, "dup(");
    else MPI_Type_create_resized(inner->handle, lb, extent, &type->handle), NAME(type, "resized(%ld, %ld", lb, extent);
    append(type, inner, 0, count);
}

static Type type_draw(int depth) {
    Type type = {.derived = depth > 0, .map = malloc(MOST_BYTES * sizeof(MPI_Aint))};
    if (depth == 0) {
        make_named(&type);
    } else {
        Type inner = type_draw(depth - 1);
        int kind = draw(&state, 10);
        /* Open MPI makes no darray of an empty type. */
        if (kind == 9 && inner.size == 0) kind = 8;
        type.features = inner.features;
        if (kind < 2) make_vector(&type, &inner);
        else if (kind < 4) make_indexed(&type, &inner);
        else if (kind < 6) make_struct(&type, &inner, depth);
        else if (kind < 8) make_wrapper(&type, &inner);
        else make_array(&type, &inner, kind == 9);
        NAME(&type, "; %.400s)", inner.name);
        type_free(&inner);
    }
    if (type.size > MOST_BYTES) {
        type_free(&type);
        return type_draw(depth);
    }
    MPI_Aint lb;
    MPI_Type_get_extent(type.handle, &lb, &type.extent);
    if (type.extent < 0) type.features |= NEGATIVE_EXTENT;
    return type;
}

/* Returns whether the host's MPI_Pack was compared too. */
static bool check(const Type *type, int count) {
    long bytes = type->size * count;
    MPI_Aint *map = allocate(bytes, sizeof *map), low = 0, high = 0;
    for (long i = 0; i < bytes; i++) {
        map[i] = i / type->size * type->extent + type->map[i % type->size];
        low = map[i] < low ? map[i] : low;
        high = map[i] > high ? map[i] : high;
    }
    /* The margins are for a host that reads in the wrong place. */
    long margin = high - low + 4096, span = 3 * margin, origin = margin - low;
    unsigned char *memory = allocate(span, 1), *packed = allocate(bytes + 1, 1), *expected = allocate(span, 1);
    for (long i = 0; i < bytes; i++) memory[origin + map[i]] = mix(state, map[i]) % 255 + 1;

    MPI_Allgather(memory + origin, count, type->handle, packed, bytes, MPI_PACKED, MPI_COMM_SELF);
    CHECK_EACH(packed, bytes + 1, i < bytes ? memory[origin + map[i]] : 0);

    int position = 0;
    unsigned char *by_host = allocate(bytes + 1, 1);
    bool compared = !(type->features & HOST_GETS_WRONG), overlaps = false;
    if (compared && bytes > 0) {
        MPI_Pack(memory + origin, count, type->handle, by_host, bytes, &position, MPI_COMM_SELF);
        CHECK(position == bytes && memcmp(by_host, packed, bytes) == 0,
              "the host's MPI_Pack differs from the type map");
    }

    for (long i = 0; i < bytes; i++) {
        overlaps |= expected[origin + map[i]] != 0;
        expected[origin + map[i]] = packed[i];
    }
    if (!overlaps) {
        memset(memory, 0, span);
        MPI_Allgather(packed, bytes, MPI_PACKED, memory + origin, count, type->handle, MPI_COMM_SELF);
        CHECK(memcmp(memory, expected, span) == 0, "unpacking wrote other bytes than the type map has");
    }
    free(map), free(memory), free(packed), free(expected), free(by_host);
    return compared;
}

int main(int argc, char **argv) {
    test_begin(argc, argv);
    long number = option("first", 0);
    for (long compared = 0; compared < option("types", 10000); number++) {
        state = mix(option("seed", 1), number);
        Type type = type_draw(between(1, MOST_DEPTH));
        int count = between(1, 3);
        set_context("type %ld: %d of %.350s", number, count, type.name);
        MPI_Type_commit(&type.handle);
        compared += check(&type, count);
        type_free(&type);
    }
    printf("passed %ld types\n", number);
    return test_end();
}
