/* Preloaded, this makes Open MPI name another release than the one that the component was built for. */
#include <mpi.h>
#include <stdio.h>

int PMPI_Get_library_version(char *version, int *length) {
    *length = sprintf(version, "Open MPI v%d.%d.%d", OMPI_MAJOR_VERSION, OMPI_MINOR_VERSION, OMPI_RELEASE_VERSION + 1);
    return MPI_SUCCESS;
}
