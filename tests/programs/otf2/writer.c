/* writer FOLDER STEPS writes FOLDER/ring.otf2 with the OTF2 library. The archive has what Score-P records and
 * EZTrace does not: source lines, the ends of non-blocking receives, local numbers, clock offsets and a date.
 *
 * A step takes 1000 ticks of a microsecond. `relax` takes 960 of them on rank 2 and 200 on the others. */
#include <otf2/otf2.h>
#include <stdio.h>
#include <stdlib.h>

enum { RANKS = 4, SLOW_RANK = 2, FIRST_TICK = 5000000, WORKER = 100 };
enum { MAIN, RELAX, ADVANCE, PARALLEL, IRECV, ISEND, WAIT, WAITALL, SENDRECV, BARRIER, ALLREDUCE, REGIONS };
enum { EMPTY = REGIONS, SOURCE, NODE, HOST, PROGRAM, TEXTS };
enum { WORLD, EVEN, ODD };

static const char *const texts[TEXTS] = {
    "main", "relax", "advance", "!$omp parallel", "MPI_Irecv", "MPI_Isend", "MPI_Wait", "MPI_Waitall", "MPI_Sendrecv",
    "MPI_Barrier", "MPI_Allreduce", "", "/src/ring.c", "node", "node07", "/opt/bin/ring"};

static OTF2_EvtWriter *events;
static OTF2_TimeStamp now;

/* The events number the regions backwards, and each location's own definitions say so. */
static uint32_t local(uint32_t region) { return REGIONS - 1 - region; }
static void enter(uint32_t region) { OTF2_EvtWriter_Enter(events, NULL, now, local(region)); }
static void leave(uint32_t region, uint64_t ticks) { OTF2_EvtWriter_Leave(events, NULL, now += ticks, local(region)); }

/* Each rank's clock is behind that of rank 0 by this much. */
static int64_t clock_offset(uint32_t rank) { return 7000 * rank; }

/* Three messages of 8, 16 and 24 bytes have the same tag, and the last is waited for first. */
static void exchange(uint32_t rank) {
    uint32_t left = (rank + RANKS - 1) % RANKS, right = (rank + 1) % RANKS;
    for (uint64_t request = 1; request <= 3; request++) {
        enter(IRECV);
        OTF2_EvtWriter_MpiIrecvRequest(events, NULL, now, request);
        leave(IRECV, 1);
    }
    for (uint64_t message = 1; message <= 3; message++) {
        enter(ISEND);
        OTF2_EvtWriter_MpiIsend(events, NULL, now, right, WORLD, 7, 8 * message, 3 + message);
        leave(ISEND, 1);
    }
    enter(WAIT);
    OTF2_EvtWriter_MpiIrecv(events, NULL, now += 5, left, WORLD, 7, 24, 3);
    leave(WAIT, 1);
    enter(WAITALL);
    OTF2_EvtWriter_MpiIrecv(events, NULL, now, left, WORLD, 7, 16, 2);
    OTF2_EvtWriter_MpiIrecv(events, NULL, now, left, WORLD, 7, 8, 1);
    for (uint64_t request = 4; request <= 6; request++) OTF2_EvtWriter_MpiIsendComplete(events, NULL, now, request);
    leave(WAITALL, 1);
}

static void collective(uint32_t region, OTF2_CollectiveOp operation, uint32_t communicator, uint64_t bytes, uint64_t end) {
    enter(region);
    OTF2_EvtWriter_MpiCollectiveBegin(events, NULL, now);
    OTF2_EvtWriter_MpiCollectiveEnd(events, NULL, now = end, operation, communicator, OTF2_UNDEFINED_UINT32, bytes, bytes);
    leave(region, 0);
}

static void write_main_thread(uint32_t rank, uint64_t steps) {
    uint32_t half = rank % 2 ? ODD : EVEN, partner = 1 - rank / 2;
    OTF2_EvtWriter_ProgramBegin(events, NULL, now, PROGRAM, 0, NULL);
    enter(MAIN);
    for (uint64_t step = 0; step < steps; step++) {
        uint64_t end = now + 1000;
        enter(ADVANCE);
        exchange(rank);
        enter(SENDRECV);
        OTF2_EvtWriter_MpiSend(events, NULL, now, partner, half, 7, 100 + rank);
        OTF2_EvtWriter_MpiRecv(events, NULL, now + 2, partner, half, 7, 100 + (rank ^ 2));
        leave(SENDRECV, 2);
        collective(BARRIER, OTF2_COLLECTIVE_OP_BARRIER, half, 0, now + 2);
        enter(RELAX);
        OTF2_EvtWriter_ThreadFork(events, NULL, now, OTF2_PARADIGM_OPENMP, 2);
        leave(RELAX, rank == SLOW_RANK ? 960 : 200);
        collective(ALLREDUCE, OTF2_COLLECTIVE_OP_ALLREDUCE, WORLD, 8, end - 1 - rank);
        leave(ADVANCE, 1 + rank);
    }
    leave(MAIN, 200);
}

static void write_worker(uint64_t steps) {
    for (uint64_t step = 0; step < steps; step++) {
        now += 20;
        enter(PARALLEL);
        leave(PARALLEL, 150);
        now += 830;
    }
}

static void write_location(OTF2_Archive *archive, uint64_t location, uint64_t steps) {
    uint32_t rank = location % WORKER, regions[REGIONS];
    events = OTF2_Archive_GetEvtWriter(archive, location);
    now = FIRST_TICK - clock_offset(rank);
    if (location < WORKER) write_main_thread(rank, steps);
    else write_worker(steps);
    OTF2_Archive_CloseEvtWriter(archive, events);

    OTF2_DefWriter *own = OTF2_Archive_GetDefWriter(archive, location);
    for (uint32_t region = 0; region < REGIONS; region++) regions[local(region)] = region;
    OTF2_DefWriter_WriteMappingTable(own, OTF2_MAPPING_REGION, OTF2_IdMap_CreateFromUint32Array(REGIONS, regions, false));
    OTF2_DefWriter_WriteClockOffset(own, 0, clock_offset(rank), 0);
    OTF2_DefWriter_WriteClockOffset(own, now, clock_offset(rank), 0);
    OTF2_Archive_CloseDefWriter(archive, own);
}

static void write_definitions(OTF2_GlobalDefWriter *out, uint64_t steps) {
    /* 2024-05-06 at 12:00 UTC */
    OTF2_GlobalDefWriter_WriteClockProperties(out, 1000000, FIRST_TICK, 1000 * steps + 200, 1714996800000000000);
    for (uint32_t text = 0; text < TEXTS; text++) OTF2_GlobalDefWriter_WriteString(out, text, texts[text]);
    for (uint32_t region = 0; region < REGIONS; region++) {
        OTF2_Paradigm paradigm = region < PARALLEL ? OTF2_PARADIGM_COMPILER
                                 : region < IRECV  ? OTF2_PARADIGM_OPENMP
                                                   : OTF2_PARADIGM_MPI;
        uint32_t line = region < IRECV ? 10 * (region + 1) : 0;
        OTF2_GlobalDefWriter_WriteRegion(out, region, region, region, EMPTY, OTF2_REGION_ROLE_FUNCTION, paradigm, 0,
                                         SOURCE, line, line);
    }
    OTF2_GlobalDefWriter_WriteSystemTreeNode(out, 0, HOST, NODE, OTF2_UNDEFINED_SYSTEM_TREE_NODE);
    for (uint32_t rank = 0; rank < RANKS; rank++) {
        OTF2_GlobalDefWriter_WriteLocationGroup(out, rank, EMPTY, OTF2_LOCATION_GROUP_TYPE_PROCESS, 0,
                                                OTF2_UNDEFINED_LOCATION_GROUP);
        OTF2_GlobalDefWriter_WriteLocation(out, rank, EMPTY, OTF2_LOCATION_TYPE_CPU_THREAD, 0, rank);
        OTF2_GlobalDefWriter_WriteLocation(out, WORKER + rank, EMPTY, OTF2_LOCATION_TYPE_CPU_THREAD, 0, rank);
    }
    const uint64_t members[][RANKS] = {[WORLD] = {0, 1, 2, 3}, [EVEN] = {0, 2}, [ODD] = {1, 3}};
    OTF2_GlobalDefWriter_WriteGroup(out, 0, EMPTY, OTF2_GROUP_TYPE_COMM_LOCATIONS, OTF2_PARADIGM_MPI, 0, RANKS,
                                    members[WORLD]);
    for (uint32_t communicator = WORLD; communicator <= ODD; communicator++) {
        OTF2_GlobalDefWriter_WriteGroup(out, 1 + communicator, EMPTY, OTF2_GROUP_TYPE_COMM_GROUP, OTF2_PARADIGM_MPI, 0,
                                        communicator == WORLD ? RANKS : 2, members[communicator]);
        OTF2_GlobalDefWriter_WriteComm(out, communicator, EMPTY, 1 + communicator, OTF2_UNDEFINED_COMM, 0);
    }
}

static OTF2_FlushType always_flush(void *data, OTF2_FileType type, OTF2_LocationRef location, void *caller, bool is_final) {
    (void)data, (void)type, (void)location, (void)caller, (void)is_final;
    return OTF2_FLUSH;
}

int main(int argc, char **argv) {
    if (argc != 3) return fputs("usage: writer FOLDER STEPS\n", stderr), 2;
    uint64_t steps = strtoull(argv[2], NULL, 10);
    OTF2_Archive *archive = OTF2_Archive_Open(argv[1], "ring", OTF2_FILEMODE_WRITE, OTF2_CHUNK_SIZE_MIN,
                                              OTF2_CHUNK_SIZE_MIN, OTF2_SUBSTRATE_POSIX, OTF2_COMPRESSION_NONE);
    const OTF2_FlushCallbacks flush = {always_flush, NULL};
    OTF2_Archive_SetFlushCallbacks(archive, &flush, NULL);
    if (OTF2_Archive_SetSerialCollectiveCallbacks(archive) != OTF2_SUCCESS) return 1;
    OTF2_Archive_OpenEvtFiles(archive);
    OTF2_Archive_OpenDefFiles(archive);
    for (uint64_t rank = 0; rank < RANKS; rank++) {
        write_location(archive, rank, steps);
        write_location(archive, WORKER + rank, steps);
    }
    OTF2_Archive_CloseDefFiles(archive);
    OTF2_Archive_CloseEvtFiles(archive);
    write_definitions(OTF2_Archive_GetGlobalDefWriter(archive), steps);
    return OTF2_Archive_Close(archive) != OTF2_SUCCESS;
}
