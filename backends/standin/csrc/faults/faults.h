/* A fault is a name and the points at which it departs from the sound library. At most one is active. */
#ifndef STANDIN_FAULTS_H
#define STANDIN_FAULTS_H

#include <string.h>

#include "families/operation.h"

typedef struct {
    const char *name;
    bool (*waives)(const Call *call, Check check);               /* lets a failed check pass */
    aclnnStatus (*replan)(Call *call);                           /* alters or refuses a valid call */
    aclnnStatus (*status)(const Call *call, aclnnStatus status); /* has the first phase's last word */
    int (*run)(Call *call);                                      /* stands in for run_kernel */
    bool (*formula)(const Call *call, Lanes *operands);          /* true if it has computed the result itself */
    void (*before_cast)(Lanes *lanes, aclDataType dtype);
    bool (*forgets_executor)(Operation *operation, aclnnStatus status); /* the first phase then returns 0 */
    void (*before_kernel)(Operation *operation), (*after_kernel)(Operation *operation);
} Fault;

extern const Fault *active_fault; /* without hooks when the library is sound */
aclnnStatus select_fault(void);

/* Each table ends with a nameless entry. */
extern const Fault VALUE_FAULTS[], LAYOUT_FAULTS[], SIZE_FAULTS[], CONTRACT_FAULTS[], STATE_FAULTS[], FAMILY_FAULTS[];

/* effects.c */
_Noreturn void crash(void);
int core_exception(const Call *call);
/* The workspace's bytes land at the address as far as its allocation reaches. The rest goes unnoticed. */
int run_with_workspace_at(Call *call, char *address);

static inline bool calls(const Call *call, const char *name) { return strcmp(call->page->name, name) == 0; }
static inline bool applies(const Call *call, Formula *formula) { return call->page->formula == formula; }
static inline int64_t out_count(const Call *call) { return element_count(&call->out.shape); }
static inline int64_t out_bytes(const Call *call) { return out_count(call) * dtype_size(call->out.dtype); }

/* Whether the kernel reads and writes the caller's memory directly, element for element. */
static inline bool is_plain(const Call *call) {
    return call->plan.workspace_size == 0 && out_count(call) > 0 &&
           same_shape(&call->inputs[0].shape, &call->out.shape);
}

/* How an A2 shares work: one more core for each 4 KiB, up to 48. */
enum { BLOCK_BYTES = 32, CORES = 48, BYTES_PER_CORE = 4096 };

#endif
