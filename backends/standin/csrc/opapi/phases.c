/* The two phases that every entry point shares. */
#include <stdlib.h>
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
    if (!size || !executor) return standin_fail(ACLNN_ERR_PARAM_NULLPTR, "%s: workspaceSize or executor is null", name);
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
    RETURN_IF_FAILED(select_fault());
    if (!getenv("ASCEND_OPP_PATH")) {
        return standin_fail(ACLNN_ERR_INNER_OPP_PATH_NOT_FOUND, "ASCEND_OPP_PATH is not set");
    }
    Call call = {.page = find_page(name)};
    if (!call.page) return standin_fail(ACLNN_ERR_INNER_FIND_KERNEL_ERROR, "%s is not offered for these pages", name);
    memcpy(call.handles, handles, strlen(call.page->params) * sizeof *handles);

    aclnnStatus status = prepare(&call, size, executor);
    if (active_fault->status) status = active_fault->status(&call, status);
    if (status) return status;
    *size = call.reported_size;
    *executor = standin_open(LIVE_EXECUTORS, &call, sizeof call);
    return *executor ? ACLNN_SUCCESS : standin_fail(ACLNN_ERR_INNER_CREATE_EXECUTOR, "%s: out of host memory", name);
}

static int run_task(void *call) { return active_fault->run ? active_fault->run(call) : run_kernel(call); }

static aclnnStatus check_launch(const Call *call, const char *name, uint64_t size) {
    if (strcmp(name, call->page->name) != 0) {
        return standin_misuse(ACLNN_ERR_PARAM_INVALID, "%s was given an executor of %s", name, call->page->name);
    }
    if (standin_require_device(name)) return ACLNN_ERR_RUNTIME_ERROR;
    for (int param = 0; call->page->params[param]; param++) {
        if (!standin_contents(call->page->params[param] == 's' ? LIVE_SCALARS : LIVE_TENSORS, call->handles[param])) {
            return standin_misuse(ACLNN_ERR_PARAM_INVALID, "%s: argument %d was destroyed before the launch", name,
                                  param + 1);
        }
    }
    if (size && !call->workspace) return standin_misuse(ACLNN_ERR_PARAM_NULLPTR, "%s: the workspace is null", name);
    if (size < call->reported_size) {
        return standin_misuse(ACLNN_ERR_PARAM_INVALID, "%s: the workspace has %llu of the %llu bytes asked for", name,
                              (unsigned long long)size, (unsigned long long)call->reported_size);
    }
    if (size &&
        ((uintptr_t)call->workspace % 32 || !standin_on_device((Range){(uintptr_t)call->workspace, size}, false))) {
        return standin_misuse(ACLNN_ERR_PARAM_INVALID, "%s: the workspace is misaligned or not live device memory",
                              name);
    }
    return check_memory(call);
}

aclnnStatus standin_second_phase(const char *name, void *workspace, uint64_t size, aclOpExecutor *executor,
                                 aclrtStream stream) {
    if (!executor) return standin_misuse(ACLNN_ERR_PARAM_NULLPTR, "%s: the executor is null", name);
    const Call *planned = standin_contents(LIVE_EXECUTORS, executor);
    if (!planned) {
        return standin_misuse(ACLNN_ERR_PARAM_INVALID, "%s: the executor is used up or was never created", name);
    }
    Call call = *planned;
    standin_close(LIVE_EXECUTORS, executor); /* even if the launch fails */
    call.workspace = workspace;
    RETURN_IF_FAILED(check_launch(&call, name, size));

    Task task = {run_task, call.page->name,
                 .writes = {view_range(&call.out), {(uintptr_t)workspace, call.reported_size}}};
    for (int i = 0; i < call.tensor_count; i++) task.reads[i] = view_range(&call.inputs[i]);
    return standin_enqueue(stream, &task, &call, sizeof call) ? ACLNN_ERR_RUNTIME_ERROR : ACLNN_SUCCESS;
}
