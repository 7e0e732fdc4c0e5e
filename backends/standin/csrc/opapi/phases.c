/* The two phases of a pointwise entry point. */
#include <string.h>

#include "faults/faults.h"

static aclnnStatus read_handles(Call *call) {
    const Page *page = call->page;
    for (int param = 0; page->params[param]; param++) {
        char kind = page->params[param];
        const void *contents = standin_contents(kind == 's' ? LIVE_SCALARS : LIVE_TENSORS, call->handles[param]);
        if (!contents) {
            return standin_misuse(ACLNN_ERR_PARAM_INVALID, "%s: argument %d is not a live %s", page->name, param + 1,
                                  kind == 's' ? "aclScalar" : "aclTensor");
        }
        if (kind == 's') call->scalars[call->scalar_count++] = *(const Scalar *)contents;
        if (kind == 't' || kind == 'r') call->inputs[call->tensor_count++] = *(const Tensor *)contents;
        if (kind == 'o' || kind == 'r') call->out = *(const Tensor *)contents;
    }
    return ACLNN_SUCCESS;
}

/* As in CANN, a cache hit skips the operator's own checks. */
static aclnnStatus make_plan(Call *call) {
    uint64_t key = standin_settings()->cache ? call_key(call) : 0;
    if (!key || !cache_lookup(key, &call->plan)) {
        RETURN_IF_FAILED(check_arguments(call));
        plan_workspace(call);
        if (key) cache_store(key, &call->plan);
    }
    call->reported_size = call->plan.workspace_size;
    return check_memory(call);
}

static aclnnStatus prepare(Call *call, const uint64_t *size, aclOpExecutor *const *executor) {
    const char *name = call->page->name;
    RETURN_IF_FAILED(check_trailing(name, size, executor));
    for (int param = 0; call->page->params[param]; param++) {
        if (!call->handles[param]) {
            return standin_fail(ACLNN_ERR_PARAM_NULLPTR, "%s: argument %d is null", name, param + 1);
        }
    }
    if (standin_require_device(name)) return ACLNN_ERR_RUNTIME_ERROR;
    RETURN_IF_FAILED(read_handles(call));
    RETURN_IF_FAILED(make_plan(call));
    return active_fault->replan ? active_fault->replan(call) : ACLNN_SUCCESS;
}

aclnnStatus standin_first_phase(const char *name, const void *const *handles, uint64_t *size,
                                aclOpExecutor **executor) {
    Call call = {.page = find_page(name)};
    RETURN_IF_FAILED(enter_first_phase(name, call.page));
    memcpy(call.handles, handles, strlen(call.page->params) * sizeof *handles);

    aclnnStatus status = prepare(&call, size, executor);
    if (active_fault->status) status = active_fault->status(&call, status);
    if (status) return status;
    *size = call.reported_size;
    return open_executor(name, &call, sizeof call, executor);
}

static int run_task(void *call) { return active_fault->run ? active_fault->run(call) : run_kernel(call); }

static bool touches(void *argument, Range range, bool readers_too) {
    const Call *call = argument;
    for (int i = 0; readers_too && i < call->tensor_count; i++) {
        if (ranges_overlap(range, view_range(&call->inputs[i]))) return true;
    }
    return ranges_overlap(range, view_range(&call->out)) ||
           ranges_overlap(range, (Range){(uintptr_t)call->workspace, call->reported_size});
}

static aclnnStatus check_launch(const Call *call, const char *name, uint64_t size) {
    RETURN_IF_FAILED(check_workspace(name, call->workspace, size, call->reported_size));
    for (int param = 0; call->page->params[param]; param++) {
        if (!standin_contents(call->page->params[param] == 's' ? LIVE_SCALARS : LIVE_TENSORS, call->handles[param])) {
            return standin_misuse(ACLNN_ERR_PARAM_INVALID, "%s: argument %d was destroyed before the launch", name,
                                  param + 1);
        }
    }
    return check_memory(call);
}

aclnnStatus standin_second_phase(const char *name, void *workspace, uint64_t size, aclOpExecutor *executor,
                                 aclrtStream stream) {
    void *planned;
    RETURN_IF_FAILED(planned_by(name, executor, &planned));
    Call call = *(const Call *)planned;
    standin_close(LIVE_EXECUTORS, executor); /* even if the launch fails */
    call.workspace = workspace;
    RETURN_IF_FAILED(check_launch(&call, name, size));

    Task task = {call.page->name, run_task, touches, view_bytes(&call.out), KERNEL};
    for (int i = 0; i < call.tensor_count; i++) task.bytes += view_bytes(&call.inputs[i]);
    return standin_enqueue(stream, &task, &call, sizeof call) ? ACLNN_ERR_RUNTIME_ERROR : ACLNN_SUCCESS;
}
