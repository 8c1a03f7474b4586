#include "check.h"

#include <stdarg.h>
#include <time.h>
#include <unistd.h>

int world_rank, world_size;
static int argument_count;
static char **arguments;
static _Thread_local char context[400];

void test_take_arguments(int argc, char **argv) {
    argument_count = argc;
    arguments = argv;
}

const char *launcher_rank(void) {
    const char *rank = getenv("PMI_RANK") ? getenv("PMI_RANK") : getenv("PMIX_RANK");
    CHECK(rank, "the launcher names no rank");
    return rank;
}

void test_begin(int argc, char **argv) {
    test_take_arguments(argc, argv);
    if (option("threads", 0)) {
        int provided;
        MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &provided);
        CHECK_EQUAL(provided, MPI_THREAD_MULTIPLE);
    } else {
        MPI_Init(NULL, NULL);
    }
    MPI_Comm_rank(WORLD, &world_rank);
    MPI_Comm_size(WORLD, &world_size);
}

int test_end(void) { return MPI_Finalize() != MPI_SUCCESS; }

void fail(const char *file, int line, const char *format, ...) {
    char message[600];
    va_list rest;
    va_start(rest, format);
    vsnprintf(message, sizeof message, format, rest);
    va_end(rest);
    const char *folder_end = strrchr(file, '/');
    fprintf(stderr, "FAILED on rank %d of %d at %s:%d: %s\n  in %s\n", world_rank, world_size,
            folder_end ? folder_end + 1 : file, line, message, context);
    /* Unlike MPI_Abort, this lets the launcher pass on the message before it ends the other ranks. */
    _exit(1);
}

void check_equal(const char *file, int line, const char *what, long long got, long long want) {
    if (got != want) fail(file, line, "%s is %lld, not %lld", what, got, want);
}

void set_context(const char *format, ...) {
    va_list rest;
    va_start(rest, format);
    vsnprintf(context, sizeof context, format, rest);
    va_end(rest);
    if (option("trace", 0)) fprintf(stderr, "rank %d: %s\n", world_rank, context);
}

const char *option_text(const char *name, const char *otherwise) {
    size_t length = strlen(name);
    for (int i = 1; i < argument_count; i++)
        if (strncmp(arguments[i], name, length) == 0 && arguments[i][length] == '=') return arguments[i] + length + 1;
    return otherwise;
}

long option(const char *name, long otherwise) {
    const char *text = option_text(name, NULL);
    return text ? strtol(text, NULL, 0) : otherwise;
}

bool listed(const char *list, const char *word) {
    while (*list) {
        size_t length = strcspn(list, ",");
        if (length == strlen(word) && strncmp(list, word, length) == 0) return true;
        list += length + (list[length] == ',');
    }
    return false;
}

void *allocate(size_t count, size_t size) {
    void *memory = calloc(count ? count : 1, size ? size : 1);
    CHECK(memory, "no memory for %zu items of %zu bytes", count, size);
    return memory;
}

void sleep_ms(long milliseconds) {
    struct timespec left = {milliseconds / 1000, milliseconds % 1000 * 1000000};
    while (nanosleep(&left, &left) != 0) continue;
}

MPI_Datatype committed(MPI_Datatype type) {
    MPI_Type_commit(&type);
    return type;
}

void run_parts(const Part *parts, int count) {
    const char *chosen = option_text("parts", NULL);
    /* Making a communicator is slow on a host that spins, so parts of one size share it. */
    MPI_Comm *first_ranks = allocate(world_size + 1, sizeof *first_ranks);
    bool *made = allocate(world_size + 1, sizeof *made);
    int ran = 0;
    for (const Part *part = parts; part < parts + count; part++) {
        if (chosen && !listed(chosen, part->name)) continue;
        int size = part->ranks ? part->ranks : world_size;
        set_context("%s on %d ranks", part->name, size);
        CHECK(size <= world_size, "the job has too few ranks");
        if (size < world_size && !made[size]) {
            MPI_Comm_split(WORLD, world_rank < size ? 0 : MPI_UNDEFINED, 0, &first_ranks[size]);
            made[size] = true;
        }
        if (world_rank < size) part->run(size < world_size ? first_ranks[size] : WORLD, world_rank, size);
        if (world_rank == 0) printf("passed %s\n", part->name);
        fflush(stdout);
        ran++;
    }
    CHECK(ran > 0, "no part is named %s", chosen);
    for (int size = world_rank + 1; size < world_size; size++)
        if (made[size]) MPI_Comm_free(&first_ranks[size]);
    free(first_ranks);
    free(made);
}
