/* Open MPI's op.h includes this header, which Debian does not install, and needs one conversion from it. */
#ifndef OMPI_INT_2_FINT
#define OMPI_INT_2_FINT(value) ((MPI_Fint)(value))
#endif
