/* Takes a step every 20 ms. It says "ready" after the third, and goes on until there is a file
 * called stop, or for as many steps as its argument says. Then it prints how many it took. */
#include <rankspan.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

int main(int argc, char **argv) {
    int steps = 0, most = argc > 1 ? atoi(argv[1]) : 15000;
    while (steps < most && (argc > 1 || access("stop", F_OK) != 0)) {
        rankspan_region work = rankspan_begin("work");
        usleep(20000);
        rankspan_end(work);
        rankspan_step();
        if (++steps == 3) {
            printf("ready %d\n", getpid());
            fflush(stdout);
        }
    }
    printf("%d\n", steps);
    return 0;
}
