/* Has no MPI of its own. Opens a library that has one, privately as Python does, and calls its main. */
#include <dlfcn.h>
#include <stdio.h>

int main(int argc, char **argv) {
    if (dlsym(RTLD_DEFAULT, "MPI_Comm_rank")) {
        fputs("an MPI is loaded already\n", stderr);
        return 1;
    }
    void *library = dlopen(argv[1], RTLD_NOW | RTLD_LOCAL);
    int (*its_main)(int, char **) = library ? dlsym(library, "main") : NULL;
    if (!its_main) {
        fprintf(stderr, "%s\n", dlerror());
        return 1;
    }
    return its_main(argc - 1, argv + 1);
}
