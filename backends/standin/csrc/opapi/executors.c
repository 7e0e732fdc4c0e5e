/* What the two phases of every entry point do, whatever its arguments. */
#include <stdlib.h>

#include "faults/faults.h"

typedef struct {
    const char *name;
    max_align_t plan[];
} Executor;

aclnnStatus enter_first_phase(const char *name, bool offered) {
    RETURN_IF_FAILED(select_fault());
    if (!getenv("ASCEND_OPP_PATH")) {
        return standin_fail(ACLNN_ERR_INNER_OPP_PATH_NOT_FOUND, "ASCEND_OPP_PATH is not set");
    }
    if (offered) return ACLNN_SUCCESS;
    return standin_fail(ACLNN_ERR_INNER_FIND_KERNEL_ERROR, "%s is not offered for these pages", name);
}

aclnnStatus check_trailing(const char *name, const uint64_t *size, aclOpExecutor *const *executor) {
    if (size && executor) return ACLNN_SUCCESS;
    return standin_fail(ACLNN_ERR_PARAM_NULLPTR, "%s: workspaceSize or executor is null", name);
}

aclnnStatus open_executor(const char *name, const void *plan, size_t size, aclOpExecutor **executor) {
    Executor *contents = malloc(sizeof *contents + size);
    *executor = NULL;
    if (contents) {
        contents->name = name;
        memcpy(contents->plan, plan, size);
        *executor = standin_open(LIVE_EXECUTORS, contents, sizeof *contents + size);
        free(contents);
    }
    return *executor ? ACLNN_SUCCESS : standin_fail(ACLNN_ERR_INNER_CREATE_EXECUTOR, "%s: out of host memory", name);
}

aclnnStatus planned_by(const char *name, aclOpExecutor *executor, void **plan) {
    if (!executor) return standin_misuse(ACLNN_ERR_PARAM_NULLPTR, "%s: the executor is null", name);
    Executor *contents = standin_contents(LIVE_EXECUTORS, executor);
    if (!contents) {
        return standin_misuse(ACLNN_ERR_PARAM_INVALID, "%s: the executor is used up or was never created", name);
    }
    const char *owner = contents->name;
    *plan = contents->plan;
    if (strcmp(name, owner) == 0) return ACLNN_SUCCESS;
    standin_close(LIVE_EXECUTORS, executor);
    return standin_misuse(ACLNN_ERR_PARAM_INVALID, "%s was given an executor of %s", name, owner);
}

aclnnStatus check_workspace(const char *name, const void *workspace, uint64_t size, uint64_t asked_for) {
    if (standin_require_device(name)) return ACLNN_ERR_RUNTIME_ERROR;
    if (size && !workspace) return standin_misuse(ACLNN_ERR_PARAM_NULLPTR, "%s: the workspace is null", name);
    if (size < asked_for) {
        return standin_misuse(ACLNN_ERR_PARAM_INVALID, "%s: the workspace has %llu of the %llu bytes asked for", name,
                              (unsigned long long)size, (unsigned long long)asked_for);
    }
    if (size && ((uintptr_t)workspace % 32 || !standin_on_device((Range){(uintptr_t)workspace, size}, false))) {
        return standin_misuse(ACLNN_ERR_PARAM_INVALID, "%s: the workspace is misaligned or not live device memory",
                              name);
    }
    return ACLNN_SUCCESS;
}
