/* Seeded datatypes of a given signature, with their type maps worked out here, after the idea of MPICH's DTPools. */
#ifndef LAYOUT_H
#define LAYOUT_H

#include "check.h"

/* A predefined type: one field, or two for a pair. */
typedef struct {
    const char *name;
    MPI_Datatype type;
    int size, index_offset;
} Element;

typedef struct {
    Element element;
    MPI_Datatype type;
    bool derived;
    /* Where each element of one instance lies, in the order of the type map. */
    long items;
    MPI_Aint *offsets;
    /* The host's extent, which may be negative, and the bytes that one instance touches. */
    MPI_Aint extent, low, high;
    char name[120];
} Layout;

#define ELEMENT(type, c_type) ((Element){#type, type, sizeof(c_type), 0})

/* One of several elements of at least `smallest` bytes, padded pairs among them. */
Element element_draw(uint64_t *state, int smallest);
static inline int element_bytes(Element element) { return element.size + (element.index_offset ? 4 : 0); }

long draw_divisor(uint64_t *state, long number);
void shuffle(uint64_t *state, long *values, long count);

/* The element itself. */
Layout *layout_basic(Element element);
/* A committed type of `items` elements. Its gaps leave room for `instances` of it, which never overlap. */
Layout *layout_draw(uint64_t *state, Element element, long items, long instances);
void layout_free(Layout *layout);

/* Some instances of a layout, one extent apart. */
typedef struct {
    const Layout *layout;
    long count;
    MPI_Aint offset;
} Block;

/* Memory for blocks, and beside it what each of its bytes should hold, gaps and margins included. */
typedef struct {
    unsigned char *memory, *expected;
    size_t bytes;
    /* The place of offset 0, which may lie outside. */
    MPI_Aint origin;
} Buffer;

/* What element `index` of a block holds. */
typedef uint64_t Values(const void *context, long index);
enum { ACTUAL = 1, EXPECTED = 2 };

/* The offsets of a block's first byte and of the one after its last, less its own offset. */
void block_span(const Block *block, MPI_Aint *low, MPI_Aint *high);

Buffer buffer_create(const Block *blocks, int count);
void buffer_free(Buffer *buffer);
static inline void *buffer_address(const Buffer *buffer) { return (void *)((MPI_Aint)buffer->memory + buffer->origin); }
/* Fills both copies with a sentinel. */
void buffer_clear(Buffer *buffer, unsigned char sentinel);
/* Writes a block to the ACTUAL copy, the EXPECTED one or both. */
void buffer_write(Buffer *buffer, int copies, const Block *block, Values *values, const void *context);
/* Expects whatever the block holds now, for where the standard leaves it undefined. */
void buffer_accept(Buffer *buffer, const Block *block);
void buffer_verify(const Buffer *buffer, const char *what);

#endif
