#include "layout.h"

enum { MARGIN = 64 };

void block_span(const Block *block, MPI_Aint *low, MPI_Aint *high) {
    *low = *high = 0;
    if (block->count == 0 || block->layout->items == 0) return;
    MPI_Aint last = (block->count - 1) * block->layout->extent;
    *low = block->layout->low + (last < 0 ? last : 0);
    *high = block->layout->high + (last > 0 ? last : 0);
}

Buffer buffer_create(const Block *blocks, int count) {
    MPI_Aint first = 0, end = 0;
    for (const Block *block = blocks; block < blocks + count; block++) {
        MPI_Aint low, high;
        block_span(block, &low, &high);
        if (block->offset + low < first) first = block->offset + low;
        if (block->offset + high > end) end = block->offset + high;
    }
    /* The origin keeps malloc's alignment. */
    Buffer buffer = {.origin = (-first + 2 * MARGIN) / MARGIN * MARGIN};
    buffer.bytes = buffer.origin + end + MARGIN;
    buffer.memory = malloc(buffer.bytes);
    buffer.expected = malloc(buffer.bytes);
    CHECK(buffer.memory && buffer.expected, "no memory for a buffer of %zu bytes", buffer.bytes);
    return buffer;
}

void buffer_free(Buffer *buffer) {
    free(buffer->memory);
    free(buffer->expected);
}

void buffer_clear(Buffer *buffer, unsigned char sentinel) {
    if (!buffer->memory) return;
    memset(buffer->memory, sentinel, buffer->bytes);
    memset(buffer->expected, sentinel, buffer->bytes);
}

static inline void store(unsigned char *at, Element element, uint64_t value) {
    switch (element.size) {
    case 1: memcpy(at, &value, 1); break;
    case 2: memcpy(at, &value, 2); break;
    case 4: memcpy(at, &value, 4); break;
    default: memcpy(at, &value, 8);
    }
    uint32_t index = ~value >> 16;
    if (element.index_offset) memcpy(at + element.index_offset, &index, 4);
}

void buffer_write(Buffer *buffer, int copies, const Block *block, Values *values, const void *context) {
    const Layout *layout = block->layout;
    for (long instance = 0, index = 0; instance < block->count; instance++) {
        MPI_Aint start = buffer->origin + block->offset + instance * layout->extent;
        for (long item = 0; item < layout->items; item++) {
            uint64_t value = values(context, index++);
            if (copies & ACTUAL) store(buffer->memory + (start + layout->offsets[item]), layout->element, value);
            if (copies & EXPECTED) store(buffer->expected + (start + layout->offsets[item]), layout->element, value);
        }
    }
}

void buffer_accept(Buffer *buffer, const Block *block) {
    const Layout *layout = block->layout;
    for (long instance = 0; instance < block->count; instance++)
        for (long item = 0; item < layout->items; item++) {
            MPI_Aint at = buffer->origin + block->offset + instance * layout->extent + layout->offsets[item];
            memcpy(buffer->expected + at, buffer->memory + at, layout->element.size);
        }
}

void buffer_verify(const Buffer *buffer, const char *what) {
    if (!buffer->memory || memcmp(buffer->memory, buffer->expected, buffer->bytes) == 0) return;
    size_t first = 0, wrong = 0;
    for (size_t at = buffer->bytes; at-- > 0;)
        if (buffer->memory[at] != buffer->expected[at]) first = at, wrong++;
    CHECK(false, "%s: %zu of %zu bytes are wrong; offset %ld holds 0x%02x, not 0x%02x (gaps hold 0x%02x)", what, wrong,
          buffer->bytes, (long)first - (long)buffer->origin, buffer->memory[first], buffer->expected[first],
          buffer->expected[0]);
}
