/* What a C compiler needs to take the UPC adapter. A pointer-to-shared is its thread's number. */
#include <stddef.h>
#define shared
extern __thread int MYTHREAD;
enum { THREADS = 3 };
static inline size_t upc_threadof(void *pointer) { return (size_t)pointer; }
