/* What a programmer would write in place of a datatype. Each function packs, or unpacks, a layout of layouts.rs:
 * `n` is its size and `list` its indices, if it has any. */
#include <stddef.h>

#define LOOPS(name, type, body)                                                                          \
    static inline __attribute__((always_inline)) void name(type *restrict memory, type *restrict packed, \
                                                           long n, const int *list, int packs) {         \
        (void)list;                                                                                      \
        body                                                                                             \
    }                                                                                                    \
    void pack_##name(void *memory, void *packed, long n, const int *list) { name(memory, packed, n, list, 1); } \
    void unpack_##name(void *memory, void *packed, long n, const int *list) { name(memory, packed, n, list, 0); }
#define FOR(i, from, to) for (long i = from; i < to; i++)
#define MOVE(at) (packs ? (*packed++ = memory[at]) : (memory[at] = *packed++))
#define CELL(z, y, x) (((z) * (n + 2) + (y)) * (n + 2) + (x))

LOOPS(every_other_double, double, FOR(i, 0, n) MOVE(2 * i);)
LOOPS(every_other_float, float, FOR(i, 0, n) MOVE(2 * i);)
LOOPS(blocks, double, FOR(i, 0, n) FOR(j, 0, 64) MOVE(96 * i + j);)
LOOPS(face_x, double, FOR(z, 1, n + 1) FOR(y, 1, n + 1) FOR(x, 1, 3) MOVE(CELL(z, y, x));)
LOOPS(face_y, double, FOR(z, 1, n + 1) FOR(y, 1, 3) FOR(x, 1, n + 1) MOVE(CELL(z, y, x));)
LOOPS(face_z, double, FOR(z, 1, 3) FOR(y, 1, n + 1) FOR(x, 1, n + 1) MOVE(CELL(z, y, x));)
LOOPS(particles, double, FOR(i, 0, n) {
    FOR(j, 0, 3) MOVE(8 * i + j);
    MOVE(8 * i + 6);
})
LOOPS(mixed_fields, int, FOR(i, 0, n) {
    FOR(j, 0, 6) MOVE(20 * i + j);
    FOR(j, 12, 15) MOVE(20 * i + j);
    MOVE(20 * i + 18);
})
LOOPS(particle_list, double, FOR(i, 0, n) FOR(j, 0, 3) MOVE(3L * list[i] + j);)
LOOPS(mesh_nodes, float, FOR(i, 0, n) MOVE(list[i]);)
LOOPS(mesh_blocks, double, FOR(i, 0, n) FOR(j, 0, list[n + i]) MOVE(list[i] + j);)
LOOPS(transpose_double, double, FOR(column, 0, n) FOR(row, 0, n) MOVE(2 * n * row + column);)
LOOPS(transpose_complex, double _Complex, FOR(column, 0, n) FOR(row, 0, n) MOVE(2 * n * row + column);)
