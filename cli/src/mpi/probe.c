/* Preprocessed with DESCRIBE, tells which MPI this is. Linked, shows where its library lies. */
#include <mpi.h>

#ifndef DESCRIBE
int probe(int *flag) { return MPI_Initialized(flag); }
#elif defined(OPEN_MPI)
oxcoll_open_mpi OMPI_MAJOR_VERSION, OMPI_MINOR_VERSION, OMPI_RELEASE_VERSION;
#if __has_include(<ompi/mca/coll/coll.h>)
#include <opal_config.h>
#if OPAL_HAVE_DL_SUPPORT /* One configured with --disable-dlopen would ignore the component. */
oxcoll_takes_components;
#endif
#endif
#elif defined(MPICH_VERSION)
oxcoll_mpich MPICH_VERSION;
#endif
