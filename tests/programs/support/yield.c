/* MPICH never yields, so with more ranks than cores each of its own calls costs several time slices. With
 * TEST_HOST_YIELDS set, this makes its UCX device yield when idle, as Open MPI does with mpi_yield_when_idle. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <sched.h>
#include <stdlib.h>

unsigned ucp_worker_progress(void *worker) {
    static _Thread_local unsigned (*progress)(void *), yields, idle;
    if (!progress) {
        progress = dlsym(RTLD_NEXT, "ucp_worker_progress");
        /* Open MPI loads UCX late and privately. */
        if (!progress) progress = dlsym(dlopen("libucp.so.0", RTLD_LAZY), "ucp_worker_progress");
        yields = getenv("TEST_HOST_YIELDS") != NULL;
    }
    unsigned events = progress(worker);
    if (yields && events == 0 && ++idle % 16 == 0) sched_yield();
    return events;
}
