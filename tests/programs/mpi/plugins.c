/* With -DLINE=N a plug-in whose barrier is on line N. Without, a program that obeys each of its arguments:
 *
 *   +FILE  loads a plug-in     call  calls it        -  unloads it      cd  leaves the folder
 *   A=B    renames A to B      own   meets itself    wait  waits for the file `stop`
 */
#include <dlfcn.h>
#include <mpi.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#ifndef LINE
int main(int argc, char **argv) {
    void *plugin = NULL;
    MPI_Init(&argc, &argv);
    for (char **word = argv + 1; *word; word++) {
        char *equals = strchr(*word, '=');
        if (**word == '+' && !(plugin = dlopen(*word + 1, RTLD_NOW))) return 1;
        if (!strcmp(*word, "call")) ((int (*)(void))dlsym(plugin, "meet"))();
        if (!strcmp(*word, "-")) dlclose(plugin);
        if (!strcmp(*word, "cd") && chdir("/")) return 1;
        if (equals && (*equals = 0, rename(*word, equals + 1))) return 1;
        if (!strcmp(*word, "own")) MPI_Barrier(MPI_COMM_WORLD); // own
        if (!strcmp(*word, "wait")) puts("ready"), fflush(stdout);
        while (!strcmp(*word, "wait") && access("stop", F_OK)) usleep(10000);
    }
    return MPI_Finalize();
}
#else
#line LINE
int meet(void) { return MPI_Barrier(MPI_COMM_WORLD) + 1; }
#endif
