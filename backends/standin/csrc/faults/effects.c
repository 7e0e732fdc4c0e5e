/* Symptoms that several faults share. */
#include <signal.h>
#include <stdlib.h>

#include "faults/faults.h"

void crash(void) {
    raise(SIGSEGV);
    abort();
}

int core_exception(const Call *call) {
    return standin_fail(ACL_ERROR_RT_VECTOR_CORE_EXCEPTION, "%s: a vector core addressed unmapped memory",
                        call->page->name);
}

int run_with_workspace_at(Call *call, char *address) {
    uint64_t size = call->plan.workspace_size;
    call->workspace = calloc(size, 1);
    if (!call->workspace) return core_exception(call);
    int status = run_kernel(call);
    for (uint64_t at = 0; at < size && standin_on_device((Range){(uintptr_t)address, at + BLOCK_BYTES}, true);
         at += BLOCK_BYTES) {
        memcpy(address + at, call->workspace + at, BLOCK_BYTES);
    }
    free(call->workspace);
    return status;
}
