/* Operations. A user's function is called directly, because oxcoll's own thread may not enter the host. */
#include "pmpi.h"

#include <dlfcn.h>
#include <string.h>

struct user_op {
    struct entry entry;
    MPI_Op handle;
    /* THROUGH_HOST is for bindings that keep their own state in the operation; MPI_Reduce_local runs those. */
    enum { THROUGH_HOST, PLAIN, LARGE_COUNT, FORTRAN_HANDLE } convention;
    void (*function)(void *input, void *inout, void *count, void *datatype);
    bool commutative;
    /* The host's handle and each request hold one. */
    int references;
};

MPI_Op predefined_ops[OXCOLL_OP_MAXLOC + 1];
static struct map user_ops;

void ops_begin(void)
{
    predefined_ops[OXCOLL_OP_NULL] = MPI_OP_NULL;
#define NOTE(NAME) predefined_ops[OXCOLL_OP_##NAME] = MPI_##NAME;
    GLUE_OPS(NOTE)
#undef NOTE
}

static user_op_t *remember(MPI_Op handle, int convention, void *function, bool commutative)
{
    user_op_t *op = glue_allocate(1, sizeof *op);
    *op = (user_op_t){{HANDLE(handle), NULL}, handle, convention, function, commutative, 1};
    lock();
    user_op_t *known = map_find(&user_ops, HANDLE(handle));
    if (!known)
        map_insert(&user_ops, &op->entry);
    unlock();
    if (known)
        free(op);
    return known ? known : op;
}

void op_describe(oxcoll_call *call, MPI_Op handle)
{
    for (call->op = 0; call->op < GLUE_LENGTH(predefined_ops); call->op++)
        if (handle == predefined_ops[call->op])
            return;
    lock();
    user_op_t *op = map_find(&user_ops, HANDLE(handle));
    unlock();
    if (!op) {
        int commutative;
        call->op = handle ? OXCOLL_OP_OTHER : OXCOLL_OP_NULL;
        if (!handle || handle == MPI_REPLACE || handle == MPI_NO_OP ||
            host.Op_commutative(handle, &commutative) != MPI_SUCCESS)
            return;
        op = remember(handle, THROUGH_HOST, NULL, commutative);
    }
    call->op = op->commutative ? OXCOLL_OP_USER_COMMUTATIVE : OXCOLL_OP_USER_ORDERED;
    call->op_handle = (uintptr_t)op;
}

MPI_Op op_host_handle(const user_op_t *op)
{
    return op->handle;
}

void op_apply(void *context GLUE_UNUSED, uintptr_t handle, uintptr_t datatype, const void *input, void *inout,
              int64_t items)
{
    const user_op_t *op = (const user_op_t *)handle;
    MPI_Datatype type = (MPI_Datatype)datatype;
    int count = (int)items;
    MPI_Count large_count = items;
    if (op->convention == PLAIN) {
        op->function((void *)input, inout, &count, &type);
    } else if (op->convention == LARGE_COUNT) {
        op->function((void *)input, inout, &large_count, &type);
#ifdef OPEN_MPI
    } else if (op->convention == FORTRAN_HANDLE) {
        /* Only a read: datatype_retain() has had the Fortran handle made. */
        MPI_Fint fortran_count = count, fortran_type = host.Type_c2f(type);
        op->function((void *)input, inout, &fortran_count, &fortran_type);
#endif
    } else {
        host.Reduce_local(input, inout, count, type, op->handle);
    }
}

void op_retain(user_op_t *op)
{
    lock();
    op->references++;
    unlock();
}

void op_release(user_op_t *op)
{
    lock();
    bool last = --op->references == 0;
    if (last)
        map_remove(&user_ops, &op->entry);
    unlock();
    if (last) {
        host.Op_free(&op->handle);
        free(op);
    }
}

/* Whether the address lies in one of the host's language bindings, such as libmpi_cxx.so or libmpichcxx.so. */
static bool is_in_binding(const void *address, const char *language)
{
    Dl_info info;
    if (!dladdr(address, &info))
        return false;
    const char *file = basename(info.dli_fname);
    return strncmp(file, "libmpi", strlen("libmpi")) == 0 && strstr(file, language);
}

int wrap_Op_create(MPI_User_function *function, int commutative, MPI_Op *op)
{
    const void *creator = op_creator;
    op_creator = NULL;
    int error = host.Op_create(function, commutative, op);
    /* Open MPI's C++ binding is inline, and shows only in the function that it passes. */
    bool is_cxx = is_in_binding(creator, "cxx") || (void *)function == host_variable("ompi_mpi_cxx_op_intercept") ||
                  is_in_binding(function, "cxx");
    if (error != MPI_SUCCESS || is_cxx || is_in_binding(creator, "java"))
        return error;
    bool fortran_handle = false IF_OPEN_MPI(|| is_in_binding(creator, "mpifh"));
    remember(*op, fortran_handle ? FORTRAN_HANDLE : PLAIN, function, commutative);
    return error;
}

#if MPI_VERSION >= 4
int wrap_Op_create_c(MPI_User_function_c *function, int commutative, MPI_Op *op)
{
    int error = host.Op_create_c(function, commutative, op);
    if (error == MPI_SUCCESS)
        remember(*op, LARGE_COUNT, function, commutative);
    return error;
}
#endif

int wrap_Op_free(MPI_Op *handle)
{
    lock();
    user_op_t *op = handle ? map_find(&user_ops, HANDLE(*handle)) : NULL;
    unlock();
    if (!op)
        return host.Op_free(handle);
    op_release(op);
    *handle = MPI_OP_NULL;
    return MPI_SUCCESS;
}
