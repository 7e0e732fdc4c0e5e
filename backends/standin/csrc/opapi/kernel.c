/* Running a call: gather and cast the inputs, apply the formula, cast and scatter the result. */
#include "faults/faults.h"

/* Whether writing the output as it is computed could destroy elements of an input that are still to be read. */
bool aliases_out(const Call *call, int input) {
    const Tensor *tensor = &call->inputs[input];
    if (element_count(&tensor->shape) <= 0 || element_count(&call->out.shape) <= 0) return false;
    Range read = view_range(tensor), written = view_range(&call->out);
    return ranges_overlap(read, written) &&
           (read.start != written.start || read.size != written.size || !same_shape(&tensor->shape, &call->out.shape));
}

static int64_t reserve(Plan *plan, const Shape *shape, aclDataType dtype) {
    uint64_t at = plan->workspace_size;
    plan->workspace_size += (uint64_t)(element_count(shape) * dtype_size(dtype) + 31) / 32 * 32;
    return (int64_t)at;
}

void plan_workspace(Call *call) {
    Plan *plan = &call->plan;
    bool empty = element_count(&call->out.shape) == 0;
    plan->workspace_size = 0;
    for (int i = 0; i < call->tensor_count; i++) {
        const Tensor *input = &call->inputs[i];
        bool direct = empty || (is_dense(input) && input->dtype == plan->compute && !aliases_out(call, i));
        plan->input_at[i] = direct ? DIRECT : reserve(plan, &input->shape, plan->compute);
    }
    bool direct = empty || (is_dense(&call->out) && call->out.dtype == plan->result);
    plan->out_at = direct ? DIRECT : reserve(plan, &call->out.shape, plan->result);
}

static int chunk_size(int64_t left) { return left < LANES ? (int)left : LANES; }

static void convert(Lanes *lanes, aclDataType dtype) {
    if (active_fault->before_cast && lanes->dtype != dtype) active_fault->before_cast(lanes, dtype);
    lanes_convert(lanes, dtype);
}

void copy_elements(const Tensor *from, const Tensor *to) {
    Cursor reader, writer;
    Lanes lanes;
    cursor_start(&reader, from, 0);
    cursor_start(&writer, to, 0);
    for (int64_t left = element_count(&from->shape); left > 0; left -= LANES) {
        cursor_read(&reader, &lanes, chunk_size(left));
        convert(&lanes, to->dtype);
        cursor_write(&writer, &lanes);
    }
}

void stage_inputs(const Call *call, Tensor views[MAX_TENSORS]) {
    for (int i = 0; i < call->tensor_count; i++) {
        Tensor input = call->inputs[i];
        if (call->plan.input_at[i] != DIRECT) {
            input = dense_tensor(call->workspace + call->plan.input_at[i], call->plan.compute, &input.shape);
            copy_elements(&call->inputs[i], &input);
        }
        views[i] = broadcast_view(&input, &call->out.shape);
    }
}

void compute(const Call *call, const Tensor views[MAX_TENSORS], const Tensor *target, int64_t begin, int64_t end) {
    Cursor readers[MAX_TENSORS], writer;
    Lanes operands[MAX_OPERANDS];
    if (begin >= end) return;
    for (int i = 0; i < call->tensor_count; i++) cursor_start(&readers[i], &views[i], begin);
    cursor_start(&writer, target, begin);
    for (int i = 0; i < call->scalar_count; i++) {
        Lanes *scalar = &operands[call->tensor_count + i];
        lanes_load(scalar, call->scalars[i].dtype, call->scalars[i].bytes, 1);
        convert(scalar, call->plan.compute);
        lanes_repeat_first(scalar, chunk_size(end - begin));
    }
    for (int64_t left = end - begin; left > 0; left -= LANES) {
        for (int i = 0; i < call->tensor_count; i++) {
            cursor_read(&readers[i], &operands[i], chunk_size(left));
            convert(&operands[i], call->plan.compute);
        }
        if (!active_fault->formula || !active_fault->formula(call, operands)) call->page->formula(operands);
        convert(operands, target->dtype);
        cursor_write(&writer, operands);
    }
}

void run_on_views(const Call *call, const Tensor views[MAX_TENSORS]) {
    int64_t count = element_count(&call->out.shape);
    if (call->plan.out_at == DIRECT) {
        compute(call, views, &call->out, 0, count);
        return;
    }
    Tensor result = dense_tensor(call->workspace + call->plan.out_at, call->plan.result, &call->out.shape);
    compute(call, views, &result, 0, count);
    copy_elements(&result, &call->out);
}

int run_kernel(const Call *call) {
    Tensor views[MAX_TENSORS];
    if (element_count(&call->out.shape) == 0) return ACL_SUCCESS;
    stage_inputs(call, views);
    run_on_views(call, views);
    return ACL_SUCCESS;
}
