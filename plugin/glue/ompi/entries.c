/* The 66 entry points, generated from the table. */
#include "coll_oxcoll.h"

static const uint8_t op_codes[OMPI_OP_BASE_FORTRAN_OP_MAX] = {
#define CODE(NAME) [OMPI_OP_BASE_FORTRAN_##NAME] = OXCOLL_OP_##NAME,
    GLUE_OPS(CODE)
#undef CODE
    [OMPI_OP_BASE_FORTRAN_NULL] = OXCOLL_OP_NULL,
    [OMPI_OP_BASE_FORTRAN_REPLACE] = OXCOLL_OP_OTHER,
    [OMPI_OP_BASE_FORTRAN_NO_OP] = OXCOLL_OP_OTHER,
};

static inline void glue_set_op(oxcoll_call *call, MPI_Op op)
{
    call->op_handle = (uintptr_t)op;
    if (likely(ompi_op_is_intrinsic(op)))
        call->op = op_codes[op->o_f_to_c_index];
    else
        call->op = ompi_op_is_commute(op) ? OXCOLL_OP_USER_COMMUTATIVE : OXCOLL_OP_USER_ORDERED;
}

static inline oxcoll_team *team_for(module_t *module, bool neighbors)
{
    return __atomic_load_n(neighbors ? &module->neighbor_team : &module->team, __ATOMIC_ACQUIRE);
}

static GLUE_COLD oxcoll_status prepare_and_run(module_t *module, const oxcoll_call *call)
{
    oxcoll_status status = module_prepare(module, call->collective >= OXCOLL_NEIGHBOR_ALLGATHER);
    return status == OXCOLL_OK ? oxcoll_run(module->team, call) : status;
}

static inline oxcoll_status create(module_t *module, const oxcoll_call *call, bool persistent, MPI_Request *request)
{
    bool neighbors = call->collective >= OXCOLL_NEIGHBOR_ALLGATHER;
    oxcoll_status status = likely(team_for(module, neighbors)) ? OXCOLL_OK : module_prepare(module, neighbors);
    return likely(status == OXCOLL_OK) ? request_create(module, call, persistent, request) : status;
}

static int host_returned(module_t *module, int error)
{
    if (module->team)
        oxcoll_host_returned(module->team);
    return error;
}

/* The arguments of a shape, read back from `call`, so that the warm path keeps none of them across oxcoll_run. */
#define SEND_BLOCK call->send.address, (int)call->send.count, (MPI_Datatype)call->send.datatype,
#define RECV_BLOCK call->recv.address, (int)call->recv.count, (MPI_Datatype)call->recv.datatype,
#define VECTOR(side) call->side.address, call->side.counts, call->side.displacements,
#define ROOT (call->root == OXCOLL_ROOT ? MPI_ROOT : call->root == OXCOLL_PROC_NULL ? MPI_PROC_NULL : call->root),
#define AGAIN_NOTHING
#define AGAIN_BCAST SEND_BLOCK ROOT
#define AGAIN_BLOCKS SEND_BLOCK RECV_BLOCK
#define AGAIN_ROOTED_BLOCKS AGAIN_BLOCKS ROOT
#define AGAIN_ALLGATHERV SEND_BLOCK VECTOR(recv) (MPI_Datatype)call->recv.datatype,
#define AGAIN_GATHERV AGAIN_ALLGATHERV ROOT
#define AGAIN_SCATTERV VECTOR(send) (MPI_Datatype)call->send.datatype, RECV_BLOCK ROOT
#define AGAIN_ALLTOALLV VECTOR(send) (MPI_Datatype)call->send.datatype, VECTOR(recv) (MPI_Datatype)call->recv.datatype,
#define AGAIN_ALLTOALLW VECTOR(send) call->send.datatypes, VECTOR(recv) call->recv.datatypes,
#define AGAIN_NEIGHBOR_ALLTOALLW AGAIN_ALLTOALLW
#define AGAIN_REDUCTION call->send.address, RECV_BLOCK (MPI_Op)call->op_handle,
#define AGAIN_REDUCE AGAIN_REDUCTION ROOT
#define AGAIN_REDUCE_SCATTER \
    call->send.address, call->recv.address, call->recv.counts, (MPI_Datatype)call->recv.datatype, \
    (MPI_Op)call->op_handle,

#define BLOCKING(NAME, name, Name, SHAPE) \
    static GLUE_COLD int name##_not_done(module_t *module, const oxcoll_call *call GLUE_UNUSED, oxcoll_status status) \
    { \
        if (status != OXCOLL_DECLINED) \
            return glue_error_class(status); \
        mca_coll_base_comm_coll_t *usual = module_lend(module), *host = &module->beneath; \
        int error = host->coll_##name ? host->coll_##name(AGAIN_##SHAPE module->comm, host->coll_##name##_module) \
                                      : MPI_ERR_UNSUPPORTED_OPERATION; \
        module->comm->c_coll = usual; \
        return host_returned(module, error); \
    } \
    static int name(PARAMS_##SHAPE(int, int) MPI_Comm comm GLUE_UNUSED, mca_coll_base_module_t *base) \
    { \
        module_t *module = (module_t *)base; \
        GLUE_CALL(NAME, SHAPE) \
        oxcoll_team *team = team_for(module, GLUE_IS_NEIGHBOR(NAME)); \
        oxcoll_status status = likely(team) ? oxcoll_run(team, &call) : prepare_and_run(module, &call); \
        return likely(status == OXCOLL_OK) ? MPI_SUCCESS : name##_not_done(module, &call, status); \
    }

/* `...` are the arguments after the shape's. */
#define WITH_REQUEST(NAME, SHAPE, function_, form, is_persistent, ...) \
    { \
        module_t *module = (module_t *)base; \
        GLUE_CALL(NAME, SHAPE) \
        oxcoll_status status = create(module, &call, is_persistent, request); \
        if (likely(status != OXCOLL_DECLINED)) \
            return likely(status == OXCOLL_OK) ? MPI_SUCCESS : glue_error_class(status); \
        const struct fallback *host = &module->form[OXCOLL_##NAME]; \
        if (!host->function) \
            return host_returned(module, MPI_ERR_UNSUPPORTED_OPERATION); \
        return host_returned(module, \
                             ((__typeof__(&function_))host->function)(ARGS_##SHAPE __VA_ARGS__, host->module)); \
    }

#define ENTRIES(NAME, name, Name, SHAPE) \
    BLOCKING(NAME, name, Name, SHAPE) \
    static int i##name(PARAMS_##SHAPE(int, int) MPI_Comm comm, MPI_Request *request, mca_coll_base_module_t *base) \
        WITH_REQUEST(NAME, SHAPE, i##name, nonblocking, false, comm, request) \
    static int name##_init(PARAMS_##SHAPE(int, int) MPI_Comm comm, MPI_Info info, MPI_Request *request, \
                           mca_coll_base_module_t *base) \
        WITH_REQUEST(NAME, SHAPE, name##_init, persistent, true, comm, info, request)

GLUE_COLLECTIVES(ENTRIES)

void entries_install(mca_coll_base_module_t *module)
{
#define INSTALL(NAME, name, Name, SHAPE) \
    module->coll_##name = name; \
    module->coll_i##name = i##name; \
    module->coll_##name##_init = name##_init;
    GLUE_COLLECTIVES(INSTALL)
}
