/* Every collective in every form on every kind of communicator, at sizes on both sides of the transports' boundaries.
 *
 *   only=bcast,scan  forms=blocking,persistent  comms=world,sub,inter,cartesian,graph,dist_graph   default: all
 *   max_bytes=N   the largest block      rounds=N   calls of each entry point on each communicator      seed=N
 */
#include "trial.h"

#include <malloc.h>

static const long sizes[] = {0, 1, 8, 24, 48, 56, 64, 200, 1000, 2048, 4096, 8192, 20000, 32768, 65536, 150000};

static bool chosen(const char *option_name, const char *word) { return listed(option_text(option_name, word), word); }

static long size_for(int step, uint64_t *state, long largest) {
    int usable = LENGTH(sizes);
    while (usable > 1 && sizes[usable - 1] > largest) usable--;
    long bytes = sizes[step % usable];
    if (bytes > 8 && draw(state, 2)) bytes += draw(state, 25) - 12;
    return bytes < largest ? bytes : largest;
}

static long run_on(const Team *team, uint64_t seed) {
    long largest = option("max_bytes", 200000), calls = 0;
    for (Collective collective = 0; collective < COLLECTIVES; collective++) {
        bool neighbors = traits[collective].flow == NEIGHBORS;
        if (!chosen("only", traits[collective].name) || !team_has(team, collective)) continue;
        if (team->kind >= CARTESIAN && !neighbors) continue;
        uint64_t state = mix(seed, collective);
        int step = draw(&state, 100), root = 0;
        Form last = FORMS;
        for (Form form = 0; form < FORMS; form++) {
            if (!chosen("forms", form_names[form])) continue;
            for (int round = option("rounds", LENGTH(sizes)); round > 0; round--, calls++) {
                /* Seven is coprime to the number of sizes, so a few rounds already span them. */
                long bytes = size_for(step += 7, &state, largest);
                trial_run(team, (Plan){collective, form, mix(state, calls), bytes, root++});
            }
            if (last == FORMS || draw(&state, 2)) last = form;
        }
        /* One call that is larger than any pool or ring. */
        if (last == FORMS || largest < 2 * sizes[LENGTH(sizes) - 1]) continue;
        bool blocks = traits[collective].send > ONE || traits[collective].recv > ONE;
        long bytes = largest / (blocks && world_size > 2 ? world_size / 2 : 1) - 24 * draw(&state, 100);
        trial_run(team, (Plan){collective, last, state, bytes, root});
    }
    return calls;
}

int main(int argc, char **argv) {
    /* Page faults on fresh buffers would otherwise take most of the time. */
    mallopt(M_MMAP_THRESHOLD, 32 << 20);
    mallopt(M_TRIM_THRESHOLD, 256 << 20);
    test_begin(argc, argv);
    long calls = 0;
    for (TeamKind kind = 0; kind < TEAM_KINDS; kind++) {
        if (!chosen("comms", team_names[kind]) || (kind == INTER && world_size == 1)) continue;
        uint64_t seed = mix(mix(option("seed", 1), world_size), kind);
        Team team = team_create(WORLD, kind, seed);
        calls += run_on(&team, seed);
        team_free(&team);
    }
    CHECK(calls > 0, "the arguments select no call");
    if (world_rank == 0) printf("passed %ld calls\n", calls);
    return test_end();
}
