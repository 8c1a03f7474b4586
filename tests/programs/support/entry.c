#include "entry.h"

#define TRAITS(constant, name, Name, flow, send, recv, ...) {#name, flow, send, recv},
const Traits traits[COLLECTIVES] = {{"barrier", AMONG_ALL, NONE, NONE}, COLLECTIVES_WITH_DATA(TRAITS)};
const char *const form_names[FORMS] = {"blocking", "nonblocking", "persistent"};

#define BY_FORM(blocking, nonblocking, persistent, ...)                \
    return form == BLOCKING      ? blocking(__VA_ARGS__)             \
           : form == NONBLOCKING ? nonblocking(__VA_ARGS__, request) \
                                 : persistent(__VA_ARGS__, MPI_INFO_NULL, request);
#define NARROW(constant, name, Name, flow, send, recv, ...) \
    case constant: BY_FORM(MPI_##Name, MPI_I##name, PERSISTENT(Name), __VA_ARGS__, a->comm)
#define WIDE(constant, name, Name, flow, send, recv, ...) \
    case constant: BY_FORM(MPI_##Name##_c, MPI_I##name##_c, MPI_##Name##_init_c, __VA_ARGS__, a->comm)

int enter(const Arguments *a, Form form, MPI_Request *request) {
#if MPI_VERSION >= 4
    if (a->wide) {
        const WideArrays *s = &a->send.wide, *r = &a->recv.wide;
        switch (a->collective) {
            COLLECTIVES_WITH_DATA(WIDE)
        default: break;
        }
    }
#endif
    const NarrowArrays *s = &a->send.narrow, *r = &a->recv.narrow;
    switch (a->collective) {
        COLLECTIVES_WITH_DATA(NARROW)
    default: BY_FORM(MPI_Barrier, MPI_Ibarrier, PERSISTENT(Barrier), a->comm)
    }
}

int perform(const Arguments *arguments, Form form) {
    MPI_Request request = MPI_REQUEST_NULL;
    int status = enter(arguments, form, &request);
    if (status != MPI_SUCCESS || form == BLOCKING) return status;
    if (form == PERSISTENT) status = MPI_Start(&request);
    if (status == MPI_SUCCESS) status = MPI_Wait(&request, MPI_STATUS_IGNORE);
    if (request != MPI_REQUEST_NULL) MPI_Request_free(&request);
    return status;
}
