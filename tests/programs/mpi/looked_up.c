/* Is linked with no MPI. It finds MPI's functions on the library's handle, or with an argument in the global scope. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stddef.h>

int main(int argc, char **argv) {
    void *library = dlopen("libmpich.so.12", RTLD_LAZY | RTLD_GLOBAL);
    void *scope = argc > 1 ? RTLD_DEFAULT : library;
    ((int (*)(int *, char ***))dlsym(scope, "MPI_Init"))(&argc, &argv);
    return ((int (*)(void))dlsym(scope, "MPI_Finalize"))();
}
