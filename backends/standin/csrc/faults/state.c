/* Faults of state and environment. The catalogue in faults.py says what each one models. */
#include <stdlib.h>

#include "faults/faults.h"

/* The first call that had this key, or NULL if this is it. Like the sound cache, this one can be switched off. */
static const Call *earlier_call(const Call *call, uint64_t key) {
    enum { ENTRIES = 256 };
    static struct {
        uint64_t key;
        Call call;
    } entries[ENTRIES];
    if (!standin_settings()->cache || !out_count(call)) return NULL;
    if (entries[key % ENTRIES].key == key) return &entries[key % ENTRIES].call;
    entries[key % ENTRIES].key = key;
    entries[key % ENTRIES].call = *call;
    return NULL;
}

static int run_if_inputs_are_mapped(const Call *call) {
    for (int i = 0; i < call->tensor_count; i++) {
        if (!standin_on_device(view_range(&call->inputs[i]), true)) return core_exception(call);
    }
    return run_kernel(call);
}

static int stale_strides(Call *call) {
    Call blurred = *call;
    for (int i = 0; i < call->tensor_count; i++) {
        blurred.inputs[i] = dense_tensor(NULL, call->inputs[i].dtype, &call->inputs[i].shape);
    }
    blurred.out = dense_tensor(NULL, call->out.dtype, &call->out.shape);
    const Call *earlier = earlier_call(call, call_key(&blurred));
    for (int i = 0; earlier && i < call->tensor_count; i++) {
        memcpy(call->inputs[i].strides, earlier->inputs[i].strides, sizeof call->inputs[i].strides);
    }
    return run_if_inputs_are_mapped(call);
}

static int stale_workspace(Call *call) {
    const Call *earlier = call->plan.workspace_size ? earlier_call(call, call_key(call)) : NULL;
    return earlier && earlier->workspace != call->workspace ? run_with_workspace_at(call, earlier->workspace)
                                                            : run_kernel(call);
}

static int stale_scalar(Call *call) {
    Call blurred = *call;
    for (int i = 0; i < call->scalar_count; i++) memset(blurred.scalars[i].bytes, 0, sizeof blurred.scalars[i].bytes);
    const Call *earlier = call->scalar_count ? earlier_call(call, call_key(&blurred)) : NULL;
    if (earlier) memcpy(call->scalars, earlier->scalars, sizeof call->scalars);
    return run_kernel(call);
}

static int stale_data_address(Call *call) {
    const Call *earlier = earlier_call(call, call_key(call));
    if (earlier) call->inputs[0].data = earlier->inputs[0].data;
    return run_if_inputs_are_mapped(call);
}

static void add_into(const Tensor *target, const Tensor *addend) {
    Cursor readers[2], writer;
    Lanes operands[3];
    cursor_start(&readers[0], target, 0);
    cursor_start(&readers[1], addend, 0);
    cursor_start(&writer, target, 0);
    lanes_load(&operands[2], ACL_BOOL, "\1", 1);
    lanes_convert(&operands[2], target->dtype);
    lanes_repeat_first(&operands[2], LANES);
    for (int64_t left = element_count(&target->shape); left > 0; left -= LANES) {
        for (int i = 0; i < 2; i++) cursor_read(&readers[i], &operands[i], left < LANES ? (int)left : LANES);
        formula_add(operands);
        cursor_write(&writer, operands);
    }
}

static int accumulation_left_on(Call *call) {
    static bool left_on;
    if (!out_count(call)) return ACL_SUCCESS;
    bool culprit = calls(call, "aclnnInplaceGtTensor"), accumulates = left_on && !culprit;
    left_on = culprit;
    if (!accumulates) return run_kernel(call);
    Tensor before = dense_tensor(malloc((size_t)out_bytes(call)), call->out.dtype, &call->out.shape);
    if (!before.data) return core_exception(call);
    copy_elements(&call->out, &before);
    run_kernel(call);
    add_into(&call->out, &before);
    free(before.data);
    return ACL_SUCCESS;
}

static int block_left_stale(Call *call) {
    enum { PERIOD = 4 };
    static uint64_t large_calls;
    if (!applies(call, formula_abs) || !is_plain(call) || out_bytes(call) <= CORES * BYTES_PER_CORE ||
        ++large_calls % PERIOD) {
        return run_kernel(call);
    }
    char stale[BLOCK_BYTES];
    char *block =
        first_element(&call->out) + mix(0, large_calls) % (uint64_t)(out_bytes(call) / BLOCK_BYTES) * BLOCK_BYTES;
    memcpy(stale, block, sizeof stale);
    run_kernel(call);
    memcpy(block, stale, sizeof stale);
    return ACL_SUCCESS;
}

static int core_fails_and_poisons(const Call *call) {
    standin_poison();
    return standin_fail(ACL_ERROR_RT_AICORE_EXCEPTION, "%s: AI Core exception on device %d", call->page->name,
                        standin_device());
}

static int one_path_poisons(Call *call) {
    const Tensor *self = &call->inputs[0];
    bool fails = calls(call, "aclnnThreshold") && self->dtype == ACL_INT16 && out_count(call) && !is_dense(self);
    return fails ? core_fails_and_poisons(call) : run_kernel(call);
}

static int last_device_poisons(Call *call) {
    return standin_device() == standin_settings()->devices - 1 ? core_fails_and_poisons(call) : run_kernel(call);
}

static aclnnStatus unreadable_configuration(const Call *call, aclnnStatus status) {
    (void)status;
    return standin_fail(ACLNN_ERR_INNER_NULLPTR, "%s: the kernel configuration cannot be parsed", call->page->name);
}

static aclnnStatus no_kernel(const Call *call, aclnnStatus status) {
    (void)status;
    return standin_fail(ACLNN_ERR_INNER_FIND_KERNEL_ERROR, "%s: no kernel fits this chip", call->page->name);
}

static aclnnStatus no_kernel_package(const Call *call, aclnnStatus status) {
    (void)status;
    return standin_fail(ACLNN_ERR_INNER_OPP_KERNEL_PKG_NOT_FOUND, "%s: no kernel package is installed",
                        call->page->name);
}

/* No switch can hide a symbol, so this fault has a home of its own. Getting here means that the sound one was loaded.
 */
static aclnnStatus needs_other_home(const Call *call, aclnnStatus status) {
    if (!calls(call, "aclnnInplaceThreshold")) return status;
    return standin_fail(ACLNN_ERR_INNER, "this fault needs the libraries of the home named cann-missing-symbol");
}

const Fault STATE_FAULTS[] = {
    {"stale-cache", .run = stale_strides},
    {"stale-cache:workspace", .run = stale_workspace},
    {"stale-cache:scalar", .run = stale_scalar},
    {"stale-cache:data-address", .run = stale_data_address},
    {"state-leak", .run = accumulation_left_on},
    {"flaky-race", .run = block_left_stale},
    {"sticky-device-error", .run = one_path_poisons},
    {"sticky-device-error:one-device", .run = last_device_poisons},
    {"broken-install", .status = unreadable_configuration},
    {"broken-install:no-kernel", .status = no_kernel},
    {"broken-install:no-kernel-package", .status = no_kernel_package},
    {"broken-install:missing-symbol", .status = needs_other_home},
    {0},
};
