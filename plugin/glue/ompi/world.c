/* The life of oxcoll's world, and the point-to-point that it runs over. */
#include "coll_oxcoll.h"

#include <stdio.h>

oxcoll_world *world;

/* oxcoll's tag t is the PML's first_tag - t on MPI_COMM_WORLD, which no wildcard of the user's matches. */
static int first_tag;

static int32_t isend(void *context GLUE_UNUSED, const void *data, size_t bytes, int32_t peer, int32_t tag,
                     uintptr_t *handle)
{
    ompi_request_t *request = NULL;
    int error = MCA_PML_CALL(
        isend(data, bytes, MPI_BYTE, peer, first_tag - tag, MCA_PML_BASE_SEND_STANDARD, MPI_COMM_WORLD, &request));
    *handle = (uintptr_t)request;
    return error;
}

static int32_t irecv(void *context GLUE_UNUSED, void *data, size_t bytes, int32_t peer, int32_t tag, uintptr_t *handle)
{
    ompi_request_t *request = NULL;
    int error = MCA_PML_CALL(irecv(data, bytes, MPI_BYTE, peer, first_tag - tag, MPI_COMM_WORLD, &request));
    *handle = (uintptr_t)request;
    return error;
}

static int32_t test(void *context GLUE_UNUSED, uintptr_t handle, int32_t *done)
{
    ompi_request_t *request = (ompi_request_t *)handle;
    *done = REQUEST_COMPLETE(request);
    if (!*done)
        return 0;
    opal_atomic_rmb();
    int error = request->req_status.MPI_ERROR;
    ompi_request_free(&request);
    return error;
}

static void advance_host(void *context GLUE_UNUSED)
{
    opal_progress();
}

static int advance_oxcoll(void)
{
    return world ? oxcoll_progress(world) : 0;
}

static void apply(void *context GLUE_UNUSED, uintptr_t op, uintptr_t datatype, const void *input, void *inout,
                  int64_t count)
{
    ompi_op_reduce((ompi_op_t *)op, (void *)input, inout, (int)count, (ompi_datatype_t *)datatype);
}

static int world_end(MPI_Comm comm GLUE_UNUSED, int key GLUE_UNUSED, void *value GLUE_UNUSED, void *state GLUE_UNUSED)
{
    opal_output_verbose(1, component_output, "coll:oxcoll: ending");
    oxcoll_world *ending = world;
    opal_progress_unregister(advance_oxcoll);
    world = NULL;
    oxcoll_status status = oxcoll_world_destroy(ending);
    modules_destroy_teams();
    datatypes_end();
    return glue_error_class(status);
}

/* MPI_Finalize deletes the attributes of MPI_COMM_SELF first, and the oldest last: after the user's own callbacks,
 * which may still run collectives, and while the PML works. */
static int end_with_finalize(void)
{
    ompi_attribute_fn_ptr_union_t copy = {.attr_communicator_copy_fn = (void *)MPI_COMM_NULL_COPY_FN};
    ompi_attribute_fn_ptr_union_t delete = {.attr_communicator_delete_fn = world_end};
    int key;
    int error = ompi_attr_create_keyval(COMM_ATTR, copy, delete, &key, NULL, 0, NULL);
    if (error == OMPI_SUCCESS)
        error = ompi_attr_set_c(COMM_ATTR, MPI_COMM_SELF, &MPI_COMM_SELF->c_keyhash, key, NULL, false);
    return error == OMPI_SUCCESS ? ompi_attr_free_keyval(COMM_ATTR, &key, false) : error;
}

void world_begin(void)
{
    static char name[64];
    snprintf(name, sizeof name, "Open MPI %d.%d.%d", OMPI_MAJOR_VERSION, OMPI_MINOR_VERSION, OMPI_RELEASE_VERSION);

    /* The lowest quarter of the negative tags: the host's collectives count down from -10. Some PMLs keep only as
     * many bits of a tag as their largest needs. */
    int quarter = mca_pml.pml_max_tag / 4 + 1;
    first_tag = -3 * quarter;

    oxcoll_host host = {
        .api_version = OXCOLL_API_VERSION,
        .flags = ompi_mpi_thread_multiple ? OXCOLL_HOST_THREADS : 0,
        .name = name,
        .rank = ompi_comm_rank(MPI_COMM_WORLD),
        .size = ompi_comm_size(MPI_COMM_WORLD),
        .max_tag = quarter - 1,
        .isend = isend,
        .irecv = irecv,
        .test = test,
        .progress = advance_host,
        .apply = apply,
        .complete = request_completed,
        .subset_collective = module_subset_collective,
    };
    if (datatypes_begin(&host) != OMPI_SUCCESS || end_with_finalize() != OMPI_SUCCESS) {
        fputs("oxcoll: Open MPI could not create an attribute\n", stderr);
        ompi_mpi_abort(MPI_COMM_WORLD, 1);
    }

    if (oxcoll_world_create(&host, &world) != OXCOLL_OK)
        ompi_mpi_abort(MPI_COMM_WORLD, 1);
    opal_progress_register(advance_oxcoll);
    opal_output_verbose(1, component_output, "coll:oxcoll: version %s on rank %d of %d", oxcoll_version(), host.rank,
                        host.size);
}
