/* Derived datatypes that have broken other libraries. Needs 5 ranks. */
#include "entry.h"

static void check_bounds(MPI_Datatype type, int want_size, MPI_Aint want_lb, MPI_Aint want_extent) {
    int size;
    MPI_Aint lb, extent;
    MPI_Type_size(type, &size);
    MPI_Type_get_extent(type, &lb, &extent);
    CHECK_EQUAL(size, want_size);
    CHECK_EQUAL(lb, want_lb);
    CHECK_EQUAL(extent, want_extent);
}

static MPI_Datatype resized(MPI_Datatype type, MPI_Aint extent) {
    MPI_Type_create_resized(type, 0, extent, &type);
    return committed(type);
}

static MPI_Datatype contiguous(int count, MPI_Datatype type) {
    MPI_Type_contiguous(count, type, &type);
    return committed(type);
}

static void negative_stride(MPI_Comm comm, int rank, int size) {
    MPI_Datatype backwards;
    MPI_Type_vector(64, 1, -1, MPI_INT, &backwards);
    check_bounds(backwards = committed(backwards), 256, -252, 256);
    EACH_FORM(form) {
        int values[64], gathered[256];
        FILL(values, 64, rank == 0 ? i : SENTINEL);
        if (rank == 0) CALL(form, BCAST, comm, .send = BLOCK(&values[63], 1, backwards));
        else CALL(form, BCAST, comm, .send = BLOCK(values, 64, MPI_INT));
        CHECK_EACH(values, 64, rank == 0 ? i : 63 - i);

        FILL(values, 64, 100 * rank + i);
        FILL(gathered, 256, SENTINEL);
        CALL(form, GATHER, comm, .send = BLOCK(values, 64, MPI_INT), .recv = BLOCK(&gathered[63], 1, backwards));
        CHECK_EACH(gathered, 64 * size, rank == 0 ? 100 * (i / 64) + 63 - i % 64 : SENTINEL);
    }
    MPI_Type_free(&backwards);
}

static void shrunk_and_zero_extents(MPI_Comm comm, int rank, int size) {
    MPI_Datatype overlapping = contiguous(2, resized(contiguous(8, MPI_INT), 4)), standing = resized(MPI_INT, 0);
    int values[16], all[48];
    FILL(values, 16, 100 * rank + i);
    EACH_FORM(form) {
        FILL(all, 48, SENTINEL);
        CALL(form, ALLGATHER, comm, .send = BLOCK(values, 1, overlapping), .recv = BLOCK(all, 16, MPI_INT));
        CHECK_EACH(all, 16 * size, 100 * (i / 16) + i % 8 + i % 16 / 8);

        FILL(all, 48, SENTINEL);
        CALL(form, ALLGATHER, comm, .send = BLOCK(values, 5, standing), .recv = BLOCK(all, 5, MPI_INT));
        CHECK_EACH(all, 48, i < 5 * size ? 100 * (i / 5) : SENTINEL);
    }
}

static void zero_length_blocks(MPI_Comm comm, int rank, int size) {
    (void)size;
    MPI_Datatype empty, sparse;
    MPI_Type_indexed(1, (int[]){0}, (int[]){0}, MPI_DOUBLE_COMPLEX, &empty);
    MPI_Type_indexed(5, (int[]){0, 2, 0, 1, 0}, (int[]){-50, 1, 3, 5, 90}, MPI_INT, &sparse);
    check_bounds(empty = committed(empty), 0, 0, 0);
    check_bounds(sparse = committed(sparse), 12, 4, 20);
    EACH_FORM(form) {
        int values[12];
        FILL(values, 12, rank == 0 ? i : SENTINEL);
        CALL(form, BCAST, comm, .send = BLOCK(values, 3, empty));
        /* Open MPI returns early on a count of 0, so that only the other ranks reach a component. */
        CALL(form, BCAST, comm, .send = BLOCK(values, rank == 1 ? 0 : 3, rank == 1 ? MPI_INT : empty));
        CHECK_EACH(values, 12, rank == 0 ? i : SENTINEL);
        CALL(form, BCAST, comm, .send = BLOCK(values, 2, sparse));
        CHECK_EACH(values, 12, rank == 0 || ".xx..xxx..x."[i] == 'x' ? i : SENTINEL);
    }
}

static MPI_Datatype int_at(const int *place) {
    MPI_Aint address;
    MPI_Datatype type;
    MPI_Get_address(place, &address);
    MPI_Type_create_struct(1, (int[]){1}, &address, (MPI_Datatype[]){MPI_INT}, &type);
    return committed(type);
}

static void absolute_addresses(MPI_Comm comm, int rank, int size) {
    int sent[3], received[3], ones[3] = {1, 1, 1}, zeros[3] = {0};
    MPI_Datatype send_types[3], recv_types[3];
    FILL(send_types, size, int_at(&sent[i]));
    FILL(recv_types, size, int_at(&received[i]));
    EACH_FORM(form) {
        FILL(sent, size, 42 + 10 * rank + i);
        FILL(received, size, SENTINEL);
        CALL(form, ALLTOALLW, comm, .send = {.address = MPI_BOTTOM, .types = send_types, .narrow = {ones, zeros, NULL}},
             .recv = {.address = MPI_BOTTOM, .types = recv_types, .narrow = {ones, zeros, NULL}});
        CHECK_EACH(received, size, 42 + 10 * i + rank);
    }
}

/* Element `index` of the whole sequence if `held`, as a rank that keeps one in every `step` words sees word `word`. */
static long long spread(long word, int step, long each, long first, bool held) {
    long index = first + word / step;
    return held && word % step == 0 ? index / each * 1000000 + index % each : SENTINEL;
}

static void one_signature_three_types(MPI_Comm comm, int rank, int size) {
    MPI_Datatype type =
        (MPI_Datatype[]){MPI_LONG_LONG, resized(MPI_LONG_LONG, 16), contiguous(2, MPI_LONG_LONG)}[rank % 3];
    const long lengths[] = {2, 14, 1250, 125000};
    for (int which = 0; which < LENGTH(lengths); which++) {
        long each = lengths[which];
        int step = rank % 3 == 1 ? 2 : 1, count = rank % 3 == 2 ? each / 2 : each, counts[5], displacements[5];
        long words = each * step;
        FILL(counts, size, count);
        FILL(displacements, size, i * count);
        long long *own = allocate(words, sizeof *own), *all = allocate(words * size, sizeof *all);
        Side one = BLOCK(own, count, type), many = BLOCKS(all, counts, displacements, type);
        many.count = count;
        EACH_FORM(form) {
            const Collective gathers[] = {ALLGATHERV, ALLGATHER, GATHERV};
            FILL(own, words, spread(i, step, each, rank * each, true));
            for (int g = 0; g < LENGTH(gathers); g++) {
                FILL(all, words * size, SENTINEL);
                CALL(form, gathers[g], comm, .send = one, .recv = many);
                CHECK_EACH(all, words * size, spread(i, step, each, 0, gathers[g] != GATHERV || rank == 0));
            }
            CALL(form, BCAST, comm, .send = one);
            CHECK_EACH(own, words, spread(i, step, each, 0, true));
            FILL(own, words, SENTINEL);
            CALL(form, SCATTERV, comm, .send = many, .recv = one);
            CHECK_EACH(own, words, spread(i, step, each, rank * each, true));
        }
        free(own);
        free(all);
    }
}

static void subarray_in_three_dimensions(MPI_Comm comm, int rank, int size) {
    int values[8], result[32], zeros[4] = {0}, ones[4] = {1, 1, 1, 1}, eights[4] = {8, 8, 8, 8};
    MPI_Datatype ints[4] = {MPI_INT, MPI_INT, MPI_INT, MPI_INT}, corners[4];
    for (int p = 0; p < size; p++) {
        MPI_Type_create_subarray(3, (int[]){2, 4, 4}, (int[]){2, 2, 2}, (int[]){0, 2 * (p % 2), 2 * (p / 2)},
                                 MPI_ORDER_FORTRAN, MPI_INT, &corners[p]);
        check_bounds(corners[p] = committed(corners[p]), 32, 0, 128);
    }
    FILL(values, 8, rank);
    EACH_FORM(form) {
        FILL(result, 32, SENTINEL);
        CALL(form, ALLTOALLW, comm, .send = {.address = values, .types = ints, .narrow = {eights, zeros, NULL}},
             .recv = {.address = result, .types = corners, .narrow = {ones, zeros, NULL}});
        CHECK_EACH(result, 32, i / 2 % 4 / 2 + 2 * (i / 8 / 2));
    }
}

static void reduce_real(MPI_Comm comm, int rank, MPI_Datatype type, MPI_Op op, double want) {
    double value = rank + 1.5, result = SENTINEL;
    MPI_Reduce(&value, &result, 1, type, op, 0, comm);
    CHECK_EACH(&result, 1, rank == 0 ? want : SENTINEL);
}

static void f90_real_and_its_duplicate(MPI_Comm comm, int rank, int size) {
    (void)size;
    MPI_Datatype real, duplicate;
    MPI_Type_create_f90_real(15, MPI_UNDEFINED, &real);
    reduce_real(comm, rank, real, MPI_MIN, 1.5);
    reduce_real(comm, rank, real, MPI_SUM, 12.0);
    MPI_Type_dup(real, &duplicate);
    double values[4];
    FILL(values, 4, rank == 0 ? i + 0.25 : SENTINEL);
    MPI_Bcast(values, 4, duplicate, 0, comm);
    CHECK_EACH(values, 4, i + 0.25);
#ifndef OPEN_MPI
    /* Open MPI refuses a built-in operation on a derived type before any component sees it. */
    if (!is_mild()) reduce_real(comm, rank, duplicate, MPI_SUM, 12.0);
#endif
    MPI_Type_free(&duplicate);
    reduce_real(comm, rank, real, MPI_SUM, 12.0);
}

static void ignored_arguments(MPI_Comm comm, int rank, int size) {
    (void)size;
    int64_t all[11], own[5];
    int counts[] = {2, 3, 2, 4}, displacements[] = {0, 2, 5, 7};
    FILL(all, 11, i + 1);
    Side from_root = BLOCKS(all, counts, displacements, MPI_INT64_T),
         nothing = BLOCKS(NULL, NULL, NULL, MPI_DATATYPE_NULL);
    EACH_FORM(form) {
        FILL(own, 5, SENTINEL);
        CALL(form, SCATTERV, comm, .send = rank == 0 ? from_root : nothing,
             .recv = BLOCK(own, counts[rank], MPI_INT64_T));
        CHECK_EACH(own, 5, i < counts[rank] ? displacements[rank] + 1 + i : SENTINEL);
    }
}

static void null_buffers_of_no_items(MPI_Comm comm, int rank, int size) {
    int own[3], all[5], counts[] = {0, 3, 0, 1}, displacements[] = {0, 0, 3, 3};
    FILL(own, 3, 10 * rank + i);
    EACH_FORM(form) {
        if (option("null_reduce", 0)) CALL(form, REDUCE, comm, .recv = BLOCK(NULL, 0, MPI_INT), .op = MPI_SUM);
        if (size == 1) continue;
        FILL(all, 5, SENTINEL);
        CALL(form, ALLGATHERV, comm, .send = BLOCK(counts[rank] ? own : NULL, counts[rank], MPI_INT),
             .recv = BLOCKS(all, counts, displacements, MPI_INT));
        CHECK_EACH(all, 5, ((int[]){10, 11, 12, 30, SENTINEL})[i]);
    }
}

int main(int argc, char **argv) {
    test_begin(argc, argv);
    const Part parts[] = {
        PART(negative_stride, 4),           PART(shrunk_and_zero_extents, 3),      PART(zero_length_blocks, 3),
        PART(absolute_addresses, 1),        PART(absolute_addresses, 3),           PART(one_signature_three_types, 3),
        PART(one_signature_three_types, 5), PART(subarray_in_three_dimensions, 4), PART(f90_real_and_its_duplicate, 4),
        PART(ignored_arguments, 4),         PART(null_buffers_of_no_items, 1),     PART(null_buffers_of_no_items, 4),
    };
    run_parts(parts, LENGTH(parts));
    return test_end();
}
