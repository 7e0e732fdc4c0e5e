/* What libascendcl.so shares between its own files and with the operator libraries. */
#ifndef STANDIN_RUNTIME_H
#define STANDIN_RUNTIME_H

#include <stdbool.h>

#include "acl/acl.h"

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define PRINTF_LIKE(format_at) __attribute__((format(printf, format_at, format_at + 1)))
#define RETURN_IF_FAILED(expression)  \
    do {                              \
        int failure_ = (expression);  \
        if (failure_) return failure_; \
    } while (0)

/* settings.c: the switches, read from the environment once. */
enum { MAX_DEVICES = 64 };
typedef enum { ON_910 = 1, ON_310P = 2, ON_310B = 4, ON_A2 = 8, ON_A3 = 16, ON_950 = 32 } Product;
enum { ON_OLD = ON_910 | ON_310P | ON_310B, ON_NEW = ON_A2 | ON_A3 | ON_950, ON_ALL = ON_OLD | ON_NEW };
typedef enum { PAGES_BASELINE = 1, PAGES_850 = 2, PAGES_900 = 4, PAGES_910 = 8 } Pages;

typedef struct {
    char problem[200]; /* empty unless a switch is malformed */
    Product product;
    const char *soc_name;
    Pages pages;
    char fault[80];
    int devices;
    int visible[MAX_DEVICES], visible_count; /* physical ids, indexed by the ids that callers use */
    bool dead[MAX_DEVICES];
    int dying_device; /* -1 for none */
    uint64_t dying_after;
    char launch_file[4096];
    uint64_t memory;
    bool cache;
    uint64_t seed;
    double noise, stalls; /* the clock's relative standard deviation, and the share of events that come late */
    char slow[80];        /* an entry point, "all" of them, or the whole "card" */
    double slow_factor;
} Settings;
const Settings *standin_settings(void);

/* errors.c: both add to the thread's error text and return `status`. */
int standin_fail(int status, const char *format, ...) PRINTF_LIKE(2);
int standin_misuse(int status, const char *format, ...) PRINTF_LIKE(2);

/* handles.c: a handle is never an address, so a stale or foreign one is recognised without being followed. */
typedef enum {
    LIVE_TENSORS, LIVE_SCALARS, LIVE_INT_ARRAYS, LIVE_FLOAT_ARRAYS, LIVE_BOOL_ARRAYS, LIVE_TENSOR_LISTS,
    LIVE_SCALAR_LISTS, LIVE_EXECUTORS, LIVE_STREAMS, LIVE_EVENTS, LIVE_CONTEXTS, LIVE_ALLOCATIONS,
    LIVE_HOST_ALLOCATIONS, LIVE_BYTES, TOTAL_LAUNCHES, TOTAL_CACHE_HITS, TOTAL_MISUSES, COUNTERS
} Counter;
void standin_count(Counter counter, int64_t change);
void *standin_open(Counter kind, const void *contents, size_t size); /* copies the contents; NULL without memory */
void *standin_contents(Counter kind, const void *handle);            /* NULL unless the handle is live */
bool standin_close(Counter kind, const void *handle);
aclError standin_report_leaks(void);

/* device.c */
aclError standin_require_device(const char *caller);
int standin_device(void); /* the physical device of this thread */
bool standin_launch_survives(void);
void standin_poison(void); /* every later call of the process fails */

/* memory.c */
typedef struct {
    uintptr_t start;
    uint64_t size;
} Range;
bool standin_on_device(Range range, bool padding_too);
static inline bool ranges_overlap(Range a, Range b) {
    return a.size && b.size && a.start < b.start + b.size && b.start < a.start + a.size;
}

/* stream.c: a kernel returns a status or one of the two ways of never finishing. */
enum { KERNEL_STALLS = -1, KERNEL_BLOCKS_HOST = -2 };
typedef struct {
    const char *name;
    int (*kernel)(void *argument);
    bool (*touches)(void *argument, Range range, bool readers_too); /* whether the kernel writes there, or reads */
    uint64_t bytes;                                                 /* that it moves, for the clock */
    enum { KERNEL, COPY, EVENT } kind;
} Task;
aclError standin_enqueue(aclrtStream stream, const Task *task, const void *argument, size_t argument_size);
const char *standin_pending_user(Range range, bool readers_too); /* a queued task's name, or NULL */
aclError standin_drain_device(int device);

/* clock.c */
double standin_clock_queue(const Task *task); /* the time at which the device can see the task */
void standin_clock_run(const Task *task, double queued_at); /* the host is waiting for it */

#endif
