/* Every built-in operation on every predefined type that takes it, against a scalar reference. */
#include "check.h"

typedef enum { SIGNED, UNSIGNED, FORTRAN_INTEGER, BYTE, CHARACTER, LOGICAL, REAL, EXTENDED, COMPLEX, EXTENDED_COMPLEX,
               INTEGER_PAIR, REAL_PAIR, EXTENDED_PAIR, TWO_REALS } Class;
typedef enum { SUM, PROD, MIN, MAX, LAND, LOR, LXOR, BAND, BOR, BXOR, MINLOC, MAXLOC, OPS } Op;
static const char *const op_names[OPS] = {"sum", "prod", "min", "max", "land", "lor", "lxor", "band", "bor", "bxor",
                                          "minloc", "maxloc"};

typedef struct {
    const char *name;
    MPI_Datatype handle;
    Class class;
    /* The bytes of the first part, where the second one lies, and the extent. */
    int width, second, extent;
} Type;

/* Reals hold small whole numbers, so that their arithmetic is exact. `second` is an imaginary part or an index. */
typedef struct {
    __int128 first, second;
} Value;

static bool is_integer(Class class) { return class <= CHARACTER; }
static bool is_complex(Class class) { return class == COMPLEX || class == EXTENDED_COMPLEX; }
static bool is_extended(Class class) {
    return class == EXTENDED || class == EXTENDED_COMPLEX || class == EXTENDED_PAIR;
}

static bool standard_allows(Class class, Op op) {
    if (class >= INTEGER_PAIR || op >= MINLOC) return class >= INTEGER_PAIR && op >= MINLOC;
    if (op >= BAND) return class <= BYTE;
    if (op >= LAND) return class <= UNSIGNED || class == LOGICAL;
    return class <= FORTRAN_INTEGER || class == REAL || class == EXTENDED || (is_complex(class) && op <= PROD);
}

static bool hosts_allow(Class class, Op op) {
    return (class == CHARACTER && (op == SUM || op == MAX)) || (class == BYTE && op == SUM);
}

static __int128 narrowed(const Type *type, unsigned __int128 bits) {
    int spare = 128 - 8 * type->width;
    bool is_unsigned = type->class == UNSIGNED || type->class == BYTE || (type->class == CHARACTER && (char)-1 > 0);
    return is_unsigned ? (__int128)(bits << spare >> spare) : (__int128)(bits << spare) >> spare;
}

static Value operand(const Type *type, Op op, int rank, long index) {
    uint64_t bits = mix(mix(op, rank), index);
    if (type->class == LOGICAL) return (Value){bits % 2, 0};
    if (!is_integer(type->class)) return (Value){(int)(bits % 7) - 3, (int)(bits / 7 % 5) - 2};
    if (op >= LAND && op <= LXOR)
        return (Value){narrowed(type, (bits % 3 > 0) * ((unsigned __int128)1 << bits / 3 % (8 * type->width))), 0};
    return (Value){narrowed(type, (unsigned __int128)mix(bits, 1) << 64 | bits), 0};
}

static Value combine(const Type *type, Op op, Value a, Value b) {
    unsigned __int128 x = a.first, y = b.first;
    if (is_complex(type->class) && op == SUM) return (Value){a.first + b.first, a.second + b.second};
    if (is_complex(type->class))
        return (Value){a.first * b.first - a.second * b.second, a.first * b.second + a.second * b.first};
    if (op >= MINLOC && a.first == b.first) return a.second < b.second ? a : b;
    if (op == MIN || op == MINLOC) return a.first < b.first ? a : b;
    if (op == MAX || op == MAXLOC) return a.first > b.first ? a : b;
    const unsigned __int128 results[OPS] = {[SUM] = x + y, [PROD] = x * y, [LAND] = x && y, [LOR] = x || y,
        [LXOR] = !x != !y, [BAND] = x & y, [BOR] = x | y, [BXOR] = x ^ y};
    return (Value){is_integer(type->class) ? narrowed(type, results[op]) : (__int128)results[op], 0};
}

#define AS_REAL(type, action)                          \
    if (is_extended(type->class)) action(long double); \
    else if (type->width == 2) action(_Float16);       \
    else if (type->width == 4) action(float);          \
    else if (type->width == 8) action(double);         \
    else action(_Float128)
#define STORE(c_type) *(c_type *)at = (long)value
#define HOLDS(c_type) return *(const c_type *)at == (long)value

static bool part_is_real(const Type *type, bool second) {
    return type->class >= REAL && type->class != INTEGER_PAIR &&
           !(second && type->class >= INTEGER_PAIR && type->class != TWO_REALS);
}

static void store(const Type *type, bool second, char *at, __int128 value) {
    if (!part_is_real(type, second)) memcpy(at, &value, second ? (int)sizeof(int) : type->width);
    else AS_REAL(type, STORE);
}

static bool holds(const Type *type, bool second, const char *at, __int128 value) {
    if (!part_is_real(type, second)) return memcmp(at, &value, second ? (int)sizeof(int) : type->width) == 0;
    AS_REAL(type, HOLDS);
}

/* Returns false if the host refuses the pair before oxcoll can see it. */
static bool check(const Type *type, Op op, MPI_Op handle, int count) {
    set_context("%s on %d of %s", op_names[op], count, type->name);
    char *values = allocate(count, type->extent), *results = allocate(count + 1, type->extent);
    for (long i = 0; i < count; i++) {
        Value value = operand(type, op, world_rank, i);
        store(type, false, values + i * type->extent, value.first);
        if (type->second) store(type, true, values + i * type->extent + type->second, value.second);
    }
    int status = MPI_Allreduce(values, results, count, type->handle, handle, WORLD);
    for (long i = 0; i < count && status == MPI_SUCCESS; i++) {
        Value want = operand(type, op, 0, i);
        for (int rank = 1; rank < world_size; rank++) want = combine(type, op, want, operand(type, op, rank, i));
        const char *at = results + i * type->extent;
        CHECK(holds(type, false, at, want.first), "element %ld is not %lld", i, (long long)want.first);
        CHECK(!type->second || holds(type, true, at + type->second, want.second), "element %ld has a wrong second part",
              i);
    }
    CHECK_EACH(results + count * type->extent, type->extent, 0);
#ifdef OPEN_MPI
    CHECK(status == MPI_SUCCESS || MPI_Reduce_local(values, results, count, type->handle, handle) != MPI_SUCCESS,
          "the call failed, and the host allows it");
#else
    CHECK_EQUAL(status, MPI_SUCCESS);
#endif
    free(values);
    free(results);
    return status == MPI_SUCCESS;
}

static int check_type(Type type) {
    const MPI_Op handles[OPS] = {MPI_SUM, MPI_PROD, MPI_MIN, MPI_MAX, MPI_LAND, MPI_LOR, MPI_LXOR, MPI_BAND, MPI_BOR,
                                 MPI_BXOR, MPI_MINLOC, MPI_MAXLOC};
    int size = 0, checked = 0;
    MPI_Aint lb, extent;
    if (type.handle == MPI_DATATYPE_NULL || MPI_Type_size(type.handle, &size) != MPI_SUCCESS || size == 0) return 0;
    MPI_Type_get_extent(type.handle, &lb, &extent);
    type.extent = extent;
    type.width = size;
    if (is_complex(type.class) || type.class == TWO_REALS) type.width = type.second = size / 2;
    else if (type.class >= INTEGER_PAIR) type.width = size - sizeof(int), type.second = type.width < 4 ? 4 : type.width;
    for (Op op = 0; op < OPS; op++) {
        if (!standard_allows(type.class, op) && !hosts_allow(type.class, op)) continue;
        if (check(&type, op, handles[op], 1) && check(&type, op, handles[op], 37) &&
            check(&type, op, handles[op], 1031))
            checked++;
        else if (world_rank == 0) printf("the host refuses %s on %s\n", op_names[op], type.name);
    }
    return checked;
}

#define T(type, of) {.name = #type, .handle = MPI_##type, .class = of}

int main(int argc, char **argv) {
    test_begin(argc, argv);
    CHECK(world_size > 1 && world_size <= 5, "this takes 2 to 5 ranks");
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    MPI_Datatype f90_integer, f90_real, f90_complex;
    MPI_Type_create_f90_integer(9, &f90_integer);
    MPI_Type_create_f90_real(6, MPI_UNDEFINED, &f90_real);
    MPI_Type_create_f90_complex(15, MPI_UNDEFINED, &f90_complex);
    const Type types[] = {
        T(SIGNED_CHAR, SIGNED), T(SHORT, SIGNED), T(INT, SIGNED), T(LONG, SIGNED), T(LONG_LONG, SIGNED),
        T(INT8_T, SIGNED), T(INT16_T, SIGNED), T(INT32_T, SIGNED), T(INT64_T, SIGNED),
        T(UNSIGNED_CHAR, UNSIGNED), T(UNSIGNED_SHORT, UNSIGNED), T(UNSIGNED, UNSIGNED), T(UNSIGNED_LONG, UNSIGNED),
        T(UNSIGNED_LONG_LONG, UNSIGNED), T(UINT8_T, UNSIGNED), T(UINT16_T, UNSIGNED), T(UINT32_T, UNSIGNED),
        T(UINT64_T, UNSIGNED), T(BYTE, BYTE), T(CHAR, CHARACTER),
        T(AINT, FORTRAN_INTEGER), T(OFFSET, FORTRAN_INTEGER), T(COUNT, FORTRAN_INTEGER), T(INTEGER, FORTRAN_INTEGER),
        T(INTEGER1, FORTRAN_INTEGER), T(INTEGER2, FORTRAN_INTEGER), T(INTEGER4, FORTRAN_INTEGER),
        T(INTEGER8, FORTRAN_INTEGER), T(LOGICAL, LOGICAL), T(C_BOOL, LOGICAL), T(CXX_BOOL, LOGICAL),
        T(FLOAT, REAL), T(DOUBLE, REAL), T(LONG_DOUBLE, EXTENDED), T(REAL, REAL), T(DOUBLE_PRECISION, REAL),
        T(REAL4, REAL), T(REAL8, REAL),
        T(C_FLOAT_COMPLEX, COMPLEX), T(C_DOUBLE_COMPLEX, COMPLEX), T(C_LONG_DOUBLE_COMPLEX, EXTENDED_COMPLEX),
        T(CXX_FLOAT_COMPLEX, COMPLEX), T(CXX_DOUBLE_COMPLEX, COMPLEX), T(CXX_LONG_DOUBLE_COMPLEX, EXTENDED_COMPLEX),
        T(COMPLEX, COMPLEX), T(DOUBLE_COMPLEX, COMPLEX), T(COMPLEX8, COMPLEX), T(COMPLEX16, COMPLEX),
        T(SHORT_INT, INTEGER_PAIR), T(2INT, INTEGER_PAIR), T(LONG_INT, INTEGER_PAIR), T(2INTEGER, INTEGER_PAIR),
        T(FLOAT_INT, REAL_PAIR), T(DOUBLE_INT, REAL_PAIR), T(LONG_DOUBLE_INT, EXTENDED_PAIR),
        T(2REAL, TWO_REALS), T(2DOUBLE_PRECISION, TWO_REALS),
        {.name = "f90 integer", f90_integer, FORTRAN_INTEGER}, {.name = "f90 real", f90_real, REAL},
        {.name = "f90 complex", f90_complex, COMPLEX},
#ifdef MPI_INTEGER16
        T(INTEGER16, FORTRAN_INTEGER),
#endif
#ifdef MPI_REAL16
        T(REAL16, REAL),
#endif
#ifdef MPI_COMPLEX32
        T(COMPLEX32, COMPLEX),
#endif
#ifdef MPI_LOGICAL1
        T(LOGICAL1, LOGICAL), T(LOGICAL2, LOGICAL), T(LOGICAL4, LOGICAL), T(LOGICAL8, LOGICAL),
#endif
#ifdef MPIX_C_FLOAT16
        {.name = "C_FLOAT16", MPIX_C_FLOAT16, REAL},
#endif
    };
    int checked = 0;
    for (int t = 0; t < LENGTH(types); t++) checked += check_type(types[t]);
    CHECK(checked >= 320, "only %d pairs of operation and type were checked", checked);
    if (world_rank == 0) printf("passed %d pairs\n", checked);
    return test_end();
}
