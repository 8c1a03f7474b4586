/* The exported functions. Each is one jump through a slot, which the first call of any of them fills.
 *
 * A door takes machine words, so that it passes another MPI's handles on unharmed. PMPI_x is a door as well as MPI_x:
 * the Fortran bindings call it, once they have turned their handles, MPI_IN_PLACE and MPI_BOTTOM into C's. */
#include "pmpi.h"

#include <dlfcn.h>
#include <stdio.h>

typedef uintptr_t word;

#define EACH_1(F) F(a)
#define EACH_2(F) EACH_1(F), F(b)
#define EACH_3(F) EACH_2(F), F(c)
#define EACH_4(F) EACH_3(F), F(d)
#define EACH_5(F) EACH_4(F), F(e)
#define EACH_6(F) EACH_5(F), F(f)
#define EACH_7(F) EACH_6(F), F(g)
#define EACH_8(F) EACH_7(F), F(h)
#define EACH_9(F) EACH_8(F), F(i)
#define EACH_10(F) EACH_9(F), F(j)
#define EACH_11(F) EACH_10(F), F(k)
#define EACH_12(F) EACH_11(F), F(l)
#define PARAMETER(name) word name
#define ARGUMENT(name) name

static pthread_once_t bound = PTHREAD_ONCE_INIT;
static void bind_all(void);

_Thread_local const void *op_creator;

static inline void note_caller(const char *name, const void *caller)
{
    if (__builtin_strcmp(name, "Op_create") == 0 && !op_creator)
        op_creator = caller;
}

#define DOOR(symbol, name, EACH) \
    static int first_##symbol(EACH(PARAMETER)); \
    static int (*slot_##symbol)(EACH(PARAMETER)) = first_##symbol; \
    static GLUE_COLD int first_##symbol(EACH(PARAMETER)) \
    { \
        pthread_once(&bound, bind_all); \
        return slot_##symbol(EACH(ARGUMENT)); \
    } \
    GLUE_EXPORT int door_##symbol(EACH(PARAMETER)) __asm__(#symbol); \
    int door_##symbol(EACH(PARAMETER)) \
    { \
        note_caller(name, __builtin_return_address(0)); \
        return __atomic_load_n(&slot_##symbol, __ATOMIC_ACQUIRE)(EACH(ARGUMENT)); \
    }
#define DOORS(prefix, Name, arity) DOOR(prefix##Name, #Name, EACH_##arity) DOOR(P##prefix##Name, #Name, EACH_##arity)
#define FUNCTION(prefix, Name, arity) DOORS(prefix, Name, arity)
WRAPPED_FUNCTIONS
#undef FUNCTION

static int undefined(void)
{
    fputs("oxcoll: the program called an MPI function that no library of its own defines\n", stderr);
    abort();
}

static void *passed_on(const char *name)
{
    void *next = host_next_definition(name);
    return next ? next : (void *)undefined;
}

/* A profiling tool that comes after this library keeps its place, and reaches oxcoll through PMPI_x. */
static void *tool_or(const char *profiling_name, void *wrapper)
{
    void *next = dlsym(RTLD_NEXT, profiling_name + 1);
    return next && next != dlsym(RTLD_NEXT, profiling_name) && !host_contains(next) ? next : wrapper;
}

static void bind_all(void)
{
    static const struct {
        const char *profiling_name;
        void *slot, *profiling_slot, *wrapper;
    } doors[] = {
#define FUNCTION(prefix, Name, arity) {"P" #prefix #Name, &slot_##prefix##Name, &slot_P##prefix##Name, wrap_##Name},
        WRAPPED_FUNCTIONS
#undef FUNCTION
    };
    bool ours = host_find();
    if (ours)
        ops_begin();
    for (size_t i = 0; i < GLUE_LENGTH(doors); i++) {
        const char *profiling_name = doors[i].profiling_name, *name = profiling_name + 1;
        void *wrapper = doors[i].wrapper;
        __atomic_store_n((void **)doors[i].profiling_slot, ours ? wrapper : passed_on(profiling_name), __ATOMIC_RELEASE);
        __atomic_store_n((void **)doors[i].slot, ours ? tool_or(profiling_name, wrapper) : passed_on(name),
                         __ATOMIC_RELEASE);
    }
}
