/* Prints a digest of the bits of floating-point sums and products whose rounding depends on the order of combining,
 * and checks that all `forms=` give the same. */
#include "entry.h"

#include <math.h>

enum { MOST = 40000, MOST_RANKS = 16 };

static uint64_t digest_of(Collective collective, Form form, MPI_Op op, int count) {
    static double values[MOST * MOST_RANKS], results[MOST];
    int counts[MOST_RANKS];
    FILL(counts, world_size, count);
    for (long i = 0; i < count * (traits[collective].send == ONE ? 1 : world_size); i++) {
        uint64_t bits = mix(world_rank, i);
        values[i] = ldexp((double)(int64_t)bits, (int)(bits % 40) - 80);
    }
    FILL(results, count, 0);
    CALL(form, collective, WORLD, .send.address = values, .op = op, .root = world_size / 2,
         .recv = {.address = results, .count = count, .type = MPI_DOUBLE, .narrow.counts = counts});
    uint64_t digest = world_rank, bits;
    for (long i = 0; i < count && !(collective == EXSCAN && world_rank == 0); i++) {
        memcpy(&bits, &results[i], sizeof bits);
        digest = mix(digest, bits);
    }
    MPI_Allreduce(MPI_IN_PLACE, &digest, 1, MPI_UINT64_T, MPI_BXOR, WORLD);
    return digest;
}

int main(int argc, char **argv) {
    test_begin(argc, argv);
    CHECK(world_size <= MOST_RANKS, "too many ranks");
    const int counts[] = {1, 5, 300, MOST};
    for (Collective collective = REDUCE; collective <= EXSCAN; collective++)
        for (int c = 0; c < LENGTH(counts); c++)
            for (int product = 0; product < 2; product++) {
                set_context("%s of %d, product %d", traits[collective].name, counts[c], product);
                MPI_Op op = product ? MPI_PROD : MPI_SUM;
                uint64_t digest = digest_of(collective, BLOCKING, op, counts[c]);
                for (Form form = NONBLOCKING; form < FORMS; form++)
                    if (listed(option_text("forms", form_names[form]), form_names[form]))
                        CHECK(digest_of(collective, form, op, counts[c]) == digest, "%s differs", form_names[form]);
                if (world_rank == 0)
                    printf("%s %d %016lx\n", traits[collective].name, counts[c], (unsigned long)digest);
            }
    return test_end();
}
