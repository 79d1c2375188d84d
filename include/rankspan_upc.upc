/* Tells rankspan what GASP does not: a thread's number, and whose a shared address is.
 * Compile it with the program:
 *
 *     upcc --inst app.upc $(rankspan libs folder)/rankspan_upc.upc $(rankspan libs) */
#include <upc.h>

#ifdef __UPC_PUPC__
#pragma pupc off
#endif

int rankspan_upc_mythread(void) { return MYTHREAD; }

int rankspan_upc_threads(void) { return THREADS; }

int rankspan_upc_threadof(void *pointer) { return (int)upc_threadof(*(shared void **)pointer); }
