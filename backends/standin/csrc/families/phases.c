/* The two phases of an operation. Unlike pointwise calls, these are never cached. */
#include <stdlib.h>

#include "faults/faults.h"

static aclnnStatus check_storages(Operation *operation) {
    const Operator *operator = operation->operator;
    for (int at = 0; operator->params[at].name; at++) {
        for (int64_t i = 0; holds_tensors(&operator->params[at]) && i < length(operation, at); i++) {
            const Item *item = &items(operation, at)[i];
            if (!item->skipped) RETURN_IF_FAILED(check_storage(operator->name, &item->tensor));
        }
    }
    return ACLNN_SUCCESS;
}

static aclnnStatus plan(Operation *operation, uint64_t *size, aclOpExecutor **executor) {
    const char *name = operation->operator->name;
    if (standin_require_device(name)) return ACLNN_ERR_RUNTIME_ERROR;
    aclnnStatus status = operation->operator->check(operation);
    if (active_fault->forgets_executor && active_fault->forgets_executor(operation, status)) return ACLNN_SUCCESS;
    RETURN_IF_FAILED(status);
    RETURN_IF_FAILED(check_storages(operation));
    RETURN_IF_FAILED(plan_staging(operation));
    *size = operation->workspace_size;
    return open_executor(name, operation, operation->size, executor);
}

aclnnStatus operation_first_phase(const Operator *operator, const Given *passed, uint64_t *size,
                                  aclOpExecutor **executor) {
    RETURN_IF_FAILED(enter_first_phase(operator->name, standin_settings()->pages == PAGES_910));
    RETURN_IF_FAILED(check_trailing(operator->name, size, executor));
    Operation *operation = NULL;
    aclnnStatus status = read_arguments(operator, passed, &operation);
    if (!status) status = plan(operation, size, executor);
    free(operation);
    return status;
}

static bool touches(void *argument, Range range, bool readers_too) {
    Operation *operation = argument;
    const Param *params = operation->operator->params;
    for (int at = 0; params[at].name; at++) {
        if (!holds_tensors(&params[at]) || !(readers_too || params[at].flags & OUTPUT)) continue;
        for (Item *item = items(operation, at), *end = item + length(operation, at); item < end; item++) {
            if (!item->skipped && ranges_overlap(range, view_range(&item->tensor))) return true;
        }
    }
    return ranges_overlap(range, (Range){(uintptr_t)operation->workspace, operation->workspace_size});
}

static aclnnStatus launch(Operation *operation, void *workspace, uint64_t size, aclrtStream stream) {
    const Operator *operator = operation->operator;
    RETURN_IF_FAILED(check_workspace(operator->name, workspace, size, operation->workspace_size));
    RETURN_IF_FAILED(check_still_live(operation));
    RETURN_IF_FAILED(check_storages(operation));
    operation->workspace = workspace;
    Task task = {operator->name, run_staged, touches, 0, KERNEL};
    for (int at = 0; operator->params[at].name; at++) {
        for (int64_t i = 0; holds_tensors(&operator->params[at]) && i < length(operation, at); i++) {
            if (!items(operation, at)[i].skipped) task.bytes += view_bytes(&items(operation, at)[i].tensor);
        }
    }
    if (standin_enqueue(stream, &task, operation, operation->size)) return ACLNN_ERR_RUNTIME_ERROR;
    /* As in CANN, the caller may ask for the new shape as soon as the second phase has returned. */
    return operator->resizes && aclrtSynchronizeStream(stream) ? ACLNN_ERR_RUNTIME_ERROR : ACLNN_SUCCESS;
}

aclnnStatus operation_second_phase(const Operator *operator, void *workspace, uint64_t size, aclOpExecutor *executor,
                                   aclrtStream stream) {
    void *operation;
    RETURN_IF_FAILED(planned_by(operator->name, executor, &operation));
    aclnnStatus status = launch(operation, workspace, size, stream);
    standin_close(LIVE_EXECUTORS, executor); /* even if the launch has failed */
    return status;
}
