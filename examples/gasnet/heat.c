/* Heat along a rod that is split between the ranks. Rank 2 has four times the others' cells, so they
 * wait for it. README.md in this folder says how the trace beside it was recorded. */
#include <gasnet.h>
#include <gasnet_coll.h>
#include <gasnet_tools.h>
#include <stdio.h>
#include <stdlib.h>

/* Gives GASNet the line of the call that follows. */
#define HERE GASNETT_TRACE_SETSOURCELINE(__FILE__, __LINE__)

enum { STEPS = 12, CELLS = 200000, SWEEPS = 8, HALO = 64, SLOW_RANK = 2, REPORT = 200 };

static int reports;

static void take_report(gex_Token_t token, void *residual, size_t bytes) {
    (void)token, (void)residual, (void)bytes;
    reports++;
}

static double relax(double *cells, int count) {
    double residual = 0;
    for (int sweep = 0; sweep < SWEEPS; sweep++)
        for (int i = 1; i < count - 1; i++) {
            double change = (cells[i - 1] + cells[i + 1]) / 2 - cells[i];
            cells[i] += change;
            residual += change * change;
        }
    return residual;
}

int main(int argc, char **argv) {
    gex_Client_t client;
    gex_EP_t endpoint;
    gex_TM_t world;
    gex_Segment_t segment;
    gex_AM_Entry_t handler = {REPORT, take_report, GEX_FLAG_AM_REQUEST | GEX_FLAG_AM_MEDIUM, 0, NULL, "take_report"};
    gex_Client_Init(&client, &endpoint, &world, "heat", &argc, &argv, 0);
    gex_EP_RegisterHandlers(endpoint, &handler, 1);
    gex_Segment_Attach(&segment, world, GASNET_PAGESIZE);

    gex_Rank_t rank = gex_TM_QueryRank(world), ranks = gex_TM_QuerySize(world);
    gex_Rank_t left = (rank + ranks - 1) % ranks, right = (rank + 1) % ranks;
    void *left_halo, *right_halo;
    gex_Event_Wait(gex_EP_QueryBoundSegmentNB(world, left, &left_halo, NULL, NULL, 0));
    gex_Event_Wait(gex_EP_QueryBoundSegmentNB(world, right, &right_halo, NULL, NULL, 0));

    int count = rank == SLOW_RANK ? 4 * CELLS : CELLS;
    double *cells = malloc(count * sizeof *cells);
    for (int i = 0; i < count; i++) cells[i] = rank + i % 7;

    for (int step = 0; step < STEPS; step++) {
        HERE; gex_RMA_GetBlocking(world, cells, left, left_halo, HALO * sizeof *cells, 0);
        double residual = relax(cells, count);
        HERE; gex_RMA_PutNBI(world, right, right_halo, cells + count - HALO, HALO * sizeof *cells, GEX_EVENT_DEFER, 0);
        HERE; gex_NBI_Wait(GEX_EC_PUT, 0);
        HERE; gex_AM_RequestMedium0(world, 0, REPORT, &residual, sizeof residual, GEX_EVENT_NOW, 0);
        HERE; gasnet_barrier_notify(0, GASNET_BARRIERFLAG_ANONYMOUS);
        HERE; gasnet_barrier_wait(0, GASNET_BARRIERFLAG_ANONYMOUS);
    }
    if (rank == 0) printf("%d reports\n", reports);
    gasnet_exit(0);
}
