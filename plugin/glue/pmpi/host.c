/* Finds the MPI that the process has loaded, and checks that it is the one this glue was built for. */
#include "host.h"

#include <dlfcn.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define TEXT_(token) #token
#define TEXT(token) TEXT_(token)

struct host host;
#ifdef OPEN_MPI
char host_name[] = "Open MPI " TEXT(OMPI_MAJOR_VERSION) "." TEXT(OMPI_MINOR_VERSION) "." TEXT(OMPI_RELEASE_VERSION);
#else
char host_name[] = "MPICH " MPICH_VERSION;
#endif

static void *library, *library_base;

static void *base_of(const void *address)
{
    Dl_info info;
    return dladdr(address, &info) ? info.dli_fbase : NULL;
}

bool host_contains(const void *address)
{
    return base_of(address) == library_base;
}

static int note_name(struct dl_phdr_info *object, size_t size GLUE_UNUSED, void *names)
{
    if (object->dlpi_name[0])
        glue_handles_push(names, (uintptr_t)strdup(object->dlpi_name));
    return 0;
}

void *host_next_definition(const char *name)
{
    void *found = dlsym(RTLD_NEXT, name);
    if (found)
        return found;
    /* Python opens its modules, and so their MPI, with RTLD_LOCAL. */
    struct glue_handles names = {0};
    dl_iterate_phdr(note_name, &names);
    while (names.count) {
        char *path = (char *)glue_handles_pop(&names);
        void *object = found || !path ? NULL : dlopen(path, RTLD_LAZY | RTLD_NOLOAD);
        if (object) {
            found = dlsym(object, name);
            if (found && base_of(found) == base_of(&host))
                found = NULL;
            dlclose(object);
        }
        free(path);
    }
    glue_handles_destroy(&names);
    return found;
}

void *host_variable(const char *name)
{
    /* A program that names the variable holds the copy that counts. */
    void *address = dlsym(RTLD_DEFAULT, name);
    return address ? address : dlsym(library, name);
}

static bool has_our_interface(const char *path)
{
    int (*get_version)(int *, int *) = dlsym(library, "PMPI_Get_version");
    int version = 0, subversion = 0;
    if (get_version)
        get_version(&version, &subversion);
    /* A later standard has calls that take requests and are not wrapped. The standard ABI has other handles. */
    if (version != MPI_VERSION || subversion != MPI_SUBVERSION || strstr(path, "libmpi_abi"))
        return false;
    if ((dlsym(library, "ompi_mpi_comm_world") != NULL) != (false IF_OPEN_MPI(|| true)))
        return false;

    static const char *const names[] = {
#define FUNCTION(prefix, Name, arity) "P" #prefix #Name,
        WRAPPED_FUNCTIONS CALLED_FUNCTIONS
#undef FUNCTION
    };
    void *functions[GLUE_LENGTH(names)];
    _Static_assert(sizeof functions == sizeof host, "both follow the same lists");
    for (size_t i = 0; i < GLUE_LENGTH(names); i++)
        if (!(functions[i] = dlsym(library, names[i])))
            return false;
    memcpy(&host, functions, sizeof host);
    return true;
}

bool host_find(void)
{
    /* A serial stand-in for MPI, as some solvers ship, has no profiling interface. */
    int (*get_library_version)(char *, int *) = host_next_definition("PMPI_Get_library_version");
    Dl_info info;
    if (!get_library_version || !dladdr(get_library_version, &info))
        return false;
    library_base = info.dli_fbase;
    library = dlopen(info.dli_fname, RTLD_LAZY | RTLD_NOLOAD);
    if (library && has_our_interface(info.dli_fname))
        return true;

    enum { LONGER_THAN_ANY_VERSION = 1 << 16 };
    char *loaded = glue_allocate(LONGER_THAN_ANY_VERSION, 1);
    int length;
    get_library_version(loaded, &length);
    for (char *tab; (tab = strchr(loaded, '\t'));)
        *tab = ' ';
    glue_stand_aside(host_name, loaded);
    free(loaded);
    return false;
}
