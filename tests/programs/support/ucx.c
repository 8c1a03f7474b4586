/* Stand-ins for two functions of UCX, which work round MPICH's habits where the environment asks for it. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <sched.h>
#include <stdlib.h>

static void *original(const char *name) {
    void *found = dlsym(RTLD_NEXT, name);
    /* Open MPI loads UCX late and privately. */
    return found ? found : dlsym(dlopen("libucp.so.0", RTLD_LAZY), name);
}

/* MPICH never yields, so with more ranks than cores each of its own calls costs several time slices. */
unsigned ucp_worker_progress(void *worker) {
    static _Thread_local unsigned (*progress)(void *), yields, idle;
    if (!progress) {
        progress = original("ucp_worker_progress");
        yields = getenv("TEST_HOST_YIELDS") != NULL;
    }
    unsigned events = progress(worker);
    if (yields && events == 0 && ++idle % 16 == 0) sched_yield();
    return events;
}

/* Over TCP, bare MPICH 4.0 often hangs in MPI_Finalize: it waits to disconnect from a rank that no longer answers. */
void *ucp_disconnect_nb(void *endpoint) {
    void *(*disconnect)(void *) = original("ucp_disconnect_nb");
    return getenv("TEST_HOST_STAYS_CONNECTED") ? NULL : disconnect(endpoint);
}
