/* The life of a world, from MPI_Init or from a session, and the point-to-point that it runs over. */
#include "pmpi.h"

world_t worlds[MAX_WORLDS];
int worlds_seen = 1;

#ifdef OPEN_MPI
enum { FAMILY_FLAGS = 0 };
#else
enum { FAMILY_FLAGS = OXCOLL_HOST_REFUSES_ALIASES };
#endif

static int32_t isend(void *context, const void *data, size_t bytes, int32_t peer, int32_t tag, uintptr_t *handle)
{
    MPI_Request request = MPI_REQUEST_NULL;
    int error = host.Isend(data, (int)bytes, MPI_BYTE, peer, tag, ((world_t *)context)->comm, &request);
    *handle = HANDLE(request);
    return error;
}

static int32_t irecv(void *context, void *data, size_t bytes, int32_t peer, int32_t tag, uintptr_t *handle)
{
    MPI_Request request = MPI_REQUEST_NULL;
    int error = host.Irecv(data, (int)bytes, MPI_BYTE, peer, tag, ((world_t *)context)->comm, &request);
    *handle = HANDLE(request);
    return error;
}

static int32_t test(void *context GLUE_UNUSED, uintptr_t handle, int32_t *done)
{
    MPI_Request request = (MPI_Request)handle;
    return host.Test(&request, done, MPI_STATUS_IGNORE);
}

/* A probe that finds nothing is the one portable way to make the host progress. */
void advance_host(world_t *world)
{
    int found;
    host.Iprobe(world->rank, world->own_tags + TAG_FIRST_SLOT, world->comm, &found, MPI_STATUS_IGNORE);
}

static void advance_host_and_other_worlds(void *context)
{
    advance_host(context);
    for (world_t *world = worlds; world < worlds + peek(&worlds_seen); world++)
        if (world != context && peek(&world->pending))
            oxcoll_progress(world->inner);
}

static int largest_tag(MPI_Comm comm)
{
    enum { IN_EVERY_KNOWN_HOST = (1 << 17) - 1 };
    int *bound, found = 0;
    host.Comm_get_attr(comm, MPI_TAG_UB, &bound, &found);
    return found ? *bound : IN_EVERY_KNOWN_HOST;
}

static void world_begin(world_t *world, MPI_Comm comm, bool concurrent)
{
    if (host.Comm_dup(comm, &world->comm) != MPI_SUCCESS)
        host.Abort(comm, 1);
    host.Comm_set_errhandler(world->comm, MPI_ERRORS_RETURN);
    host.Comm_group(world->comm, &world->group);
    host.Comm_rank(world->comm, &world->rank);
    host.Comm_size(world->comm, &world->size);
    world->own_tags = largest_tag(comm) / 2 + 1;
    world->next_slot = 0;
    world->slot_count = INT_MAX / world->size;
    if (world->slot_count > (uint32_t)(world->own_tags - TAG_FIRST_SLOT))
        world->slot_count = world->own_tags - TAG_FIRST_SLOT;

    oxcoll_host callbacks = {
        .api_version = OXCOLL_API_VERSION,
        .flags = OXCOLL_HOST_NO_PROGRESS_HOOK | (concurrent ? OXCOLL_HOST_THREADS : 0) | FAMILY_FLAGS,
        .context = world,
        .name = host_name,
        .rank = world->rank,
        .size = world->size,
        .max_tag = world->own_tags - 1,
        .isend = isend,
        .irecv = irecv,
        .test = test,
        .progress = advance_host_and_other_worlds,
        .apply = op_apply,
        .complete = request_completed,
        .subset_collective = communicator_subset_collective,
    };
    datatypes_fill(&callbacks);
    oxcoll_world *inner;
    if (oxcoll_world_create(&callbacks, &inner) != OXCOLL_OK)
        host.Abort(comm, 1);
    __atomic_store_n(&world->inner, inner, __ATOMIC_RELEASE);
    communicator_register(world, comm);
}

static int world_end(world_t *world)
{
    /* A request that was freed must still end. One that was forgotten may have no match, and the hosts allow that. */
    for (uint32_t polls = 0; peek(&world->abandoned) > 0; requests_idle(&polls))
        requests_advance();
    oxcoll_status status = oxcoll_world_destroy(__atomic_exchange_n(&world->inner, NULL, __ATOMIC_ACQ_REL));
    requests_end(world);
    communicators_end(world);
    host.Group_free(&world->group);
    host.Comm_free(&world->comm);
    lock();
    world->in_use = false;
    unlock();
    return glue_error_class(status);
}

static int copy_nothing(MPI_Comm comm GLUE_UNUSED, int key GLUE_UNUSED, void *state GLUE_UNUSED, void *in GLUE_UNUSED,
                        void *out GLUE_UNUSED, int *copied)
{
    *copied = 0;
    return MPI_SUCCESS;
}

static int finalize(MPI_Comm comm GLUE_UNUSED, int key GLUE_UNUSED, void *value GLUE_UNUSED, void *state GLUE_UNUSED)
{
    return world_end(&worlds[0]);
}

static int initialized(int error)
{
    if (error != MPI_SUCCESS || worlds[0].in_use)
        return error;
    int level, key;
    host.Query_thread(&level);
    if (level == MPI_THREAD_MULTIPLE)
        threads = true;
    worlds[0].in_use = true;
    world_begin(&worlds[0], MPI_COMM_WORLD, level == MPI_THREAD_MULTIPLE);
    communicator_register(&worlds[0], MPI_COMM_SELF);
    /* MPI_Finalize deletes these attributes first, and the oldest last: after the user's own callbacks. */
    host.Comm_create_keyval(copy_nothing, finalize, &key, NULL);
    host.Comm_set_attr(MPI_COMM_SELF, key, NULL);
    return host.Comm_free_keyval(&key);
}

int wrap_Init(int *argc, char ***argv)
{
    return initialized(host.Init(argc, argv));
}

int wrap_Init_thread(int *argc, char ***argv, int required, int *provided)
{
    return initialized(host.Init_thread(argc, argv, required, provided));
}

#ifdef MPI_SESSION_NULL
static int open_sessions;

int wrap_Session_init(MPI_Info info, MPI_Errhandler handler, MPI_Session *session)
{
    /* A session may be used from any thread. */
    if (!threads)
        threads = true;
    int error = host.Session_init(info, handler, session);
    if (error == MPI_SUCCESS)
        add(&open_sessions, 1);
    return error;
}

/* A group does not tell its session, so the worlds of all sessions end with the last, in the order of their making. */
int wrap_Session_finalize(MPI_Session *session)
{
    if (session && *session != MPI_SESSION_NULL && __atomic_sub_fetch(&open_sessions, 1, __ATOMIC_ACQ_REL) == 0)
        for (int i = 1; i < MAX_WORLDS; i++)
            if (worlds[i].inner)
                world_end(&worlds[i]);
    return host.Session_finalize(session);
}

static world_t *reserve_world(void)
{
    lock();
    int index = 1;
    while (index < MAX_WORLDS && worlds[index].in_use)
        index++;
    if (index < MAX_WORLDS) {
        worlds[index].in_use = true;
        if (index == worlds_seen)
            add(&worlds_seen, 1);
    }
    unlock();
    return index < MAX_WORLDS ? &worlds[index] : NULL;
}

int wrap_Comm_create_from_group(MPI_Group group, const char *tag, MPI_Info info, MPI_Errhandler handler,
                                MPI_Comm *created)
{
    int error = host.Comm_create_from_group(group, tag, info, handler, created);
    if (error != MPI_SUCCESS || *created == MPI_COMM_NULL)
        return error;
    /* Without a session of its own, a rank has nothing that would end the world. */
    world_t *world = peek(&open_sessions) ? reserve_world() : NULL;
    int all_can = world != NULL;
    error = host.Allreduce(MPI_IN_PLACE, &all_can, 1, MPI_INT, MPI_MIN, *created);
    if (error == MPI_SUCCESS && all_can) {
        world_begin(world, *created, true);
    } else if (world) {
        lock();
        world->in_use = false;
        unlock();
    }
    return error;
}
#endif
