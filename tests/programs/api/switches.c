/* Each step has an operation, a GASP event and an allreduce. The program changes what it records in steps
 * 10 to 39, and later goes on until the file `stop` exists. */
#include <mpi.h>
#include <rankspan.h>
#include <unistd.h>

void *gasp_init(int model, int *argc, char ***argv);
void gasp_event_notify(void *context, unsigned tag, int type, const char *file, int line, int column, ...);
unsigned gasp_create_event(void *context, const char *name, const char *description);
int gasp_control(void *context, int on);

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    void *context = gasp_init(3, &argc, &argv);
    unsigned event = gasp_create_event(context, "event", NULL);
    for (int step = 0, goes_on = 1; goes_on; step++) {
        if (step == 10 || step == 20) gasp_control(context, step == 20);
        if (step == 30 || step == 40) rankspan_set_mask(RANKSPAN_MASK, step == 30 ? "collective" : "all,-put");
        RANKSPAN_END(RANKSPAN_BEGIN_OPERATION("hidden", "put", -1, -1));
        gasp_event_notify(context, event, 2, NULL, 0, 0);
        goes_on = access("stop", F_OK) != 0;
        MPI_Allreduce(MPI_IN_PLACE, &goes_on, 1, MPI_INT, MPI_LAND, MPI_COMM_WORLD);
        usleep(5000);
    }
    return MPI_Finalize();
}
