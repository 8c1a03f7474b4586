/* A profiling tool, built as a shared library: it counts MPI_Allreduce and prints the count at the end. */
#include <mpi.h>
#include <stdio.h>

static int calls;

int MPI_Allreduce(const void *send, void *receive, int count, MPI_Datatype type, MPI_Op op, MPI_Comm comm) {
    calls++;
    return PMPI_Allreduce(send, receive, count, type, op, comm);
}

int MPI_Finalize(void) {
    printf("the profiler saw %d calls\n", calls);
    return PMPI_Finalize();
}
