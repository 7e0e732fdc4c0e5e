/* Faults in layout and shape. The catalogue in faults.py says what each one models. */
#include "faults/faults.h"

/* Whether the view could be taken for a dense one without leaving the memory that it spans. */
static bool strided_without_overlap(const Tensor *tensor) {
    return !is_dense(tensor) && view_span(tensor) >= element_count(&tensor->shape);
}

static int other_read_as_dense(Call *call) {
    if (applies(call, formula_greater) && is_dense(&call->inputs[0]) && strided_without_overlap(&call->inputs[1])) {
        set_dense_strides(&call->inputs[1]);
    }
    return run_kernel(call);
}

static int zero_stride_skipped(Call *call) {
    const Tensor *self = &call->inputs[0];
    for (int axis = 0; applies(call, formula_abs) && axis < self->shape.rank; axis++) {
        if (self->strides[axis] == 0 && self->shape.dims[axis] > 1) return ACL_SUCCESS;
    }
    return run_kernel(call);
}

static int output_written_densely(Call *call) {
    if (calls(call, "aclnnInplaceClampMax") && strided_without_overlap(&call->out)) set_dense_strides(&call->out);
    return run_kernel(call);
}

static int overlapping_rows_trap(Call *call) {
    const int64_t *dims = call->out.shape.dims, *strides = call->out.strides;
    int last = call->out.shape.rank - 1;
    bool overlap =
        last >= 5 && dims[last] > 1 && dims[last - 1] > 1 && strides[last] == 1 && strides[last - 1] < dims[last];
    return overlap && out_count(call) ? core_exception(call) : run_kernel(call);
}

static aclnnStatus storage_shape_compared(Call *call) {
    const Tensor *self = &call->inputs[0];
    if (!applies(call, formula_threshold) || !is_dense(self) || same_shape(&self->shape, &self->storage)) {
        return ACLNN_SUCCESS;
    }
    return standin_fail(ACLNN_ERR_PARAM_INVALID, "%s: the shapes of self and out differ", call->page->name);
}

static int offset_ignored(Call *call) {
    if (applies(call, formula_not) && is_dense(&call->inputs[0])) call->inputs[0].offset = 0;
    return run_kernel(call);
}

/* The operand's own memory serves as the dense result, which is then put in order. Only the values are wrong. */
static int source_overwritten(Call *call) {
    int64_t count = out_count(call);
    if (!calls(call, "aclnnInplaceThreshold") || !count || is_dense(&call->out) || view_span(&call->out) != count) {
        return run_kernel(call);
    }
    Tensor packed = dense_tensor(first_element(&call->out), call->out.dtype, &call->out.shape);
    Tensor spare = dense_tensor(call->workspace + call->plan.out_at, call->plan.result, &call->out.shape);
    for (int64_t i = 0; i < count; i++) compute(call, call->inputs, &packed, i, i + 1);
    copy_elements(&packed, &spare);
    copy_elements(&spare, &call->out);
    return ACL_SUCCESS;
}

static int stretch_pattern(const Call *call, int axis) {
    const Shape *shape = &call->out.shape;
    return (dim_within(&call->inputs[0].shape, shape, axis) != shape->dims[axis]) |
           (dim_within(&call->inputs[1].shape, shape, axis) != shape->dims[axis]) << 1;
}

/* Joins neighbouring axes that stretch alike. False unless something stretches and two real axes were joined. */
static bool merge_axes(const Call *call, Shape *merged) {
    bool stretched = false, joined = false;
    merged->rank = 0;
    for (int axis = 0; axis < call->out.shape.rank; axis++) {
        int64_t dim = call->out.shape.dims[axis];
        stretched |= stretch_pattern(call, axis) != 0;
        if (axis > 0 && stretch_pattern(call, axis) == stretch_pattern(call, axis - 1)) {
            joined |= dim > 1 && merged->dims[merged->rank - 1] > 1;
            merged->dims[merged->rank - 1] *= dim;
        } else {
            merged->dims[merged->rank++] = dim;
        }
    }
    return stretched && joined;
}

static int unmerged_strides_used(Call *call) {
    Shape merged;
    if (!applies(call, formula_greater) || call->out.shape.rank <= 5 || !out_count(call) ||
        !merge_axes(call, &merged)) {
        return run_kernel(call);
    }
    Tensor views[MAX_TENSORS], elements[MAX_TENSORS];
    stage_inputs(call, views);
    for (int side = 0; side < 2; side++) {
        elements[side] = views[side];
        elements[side].shape.rank = 0;
    }
    for (int64_t i = 0, count = out_count(call); i < count; i++) {
        for (int side = 0; side < 2; side++) {
            int64_t at = 0, rest = i;
            for (int axis = merged.rank - 1; axis >= 0; rest /= merged.dims[axis--]) {
                at += rest % merged.dims[axis] * views[side].strides[axis];
            }
            elements[side].offset = views[side].offset + at % element_count(&call->inputs[side].shape);
        }
        compute(call, elements, &call->out, i, i + 1);
    }
    return ACL_SUCCESS;
}

static aclnnStatus rank_0_crashes(Call *call) {
    const Tensor *other = &call->inputs[1];
    if (applies(call, formula_greater) && other->dtype == ACL_INT64 && other->shape.rank == 0) crash();
    return ACLNN_SUCCESS;
}

static int one_element_lost_after_first_tile(Call *call) {
    enum { TILE = 4096 };
    const Shape *other = &call->inputs[1].shape;
    int64_t count = out_count(call);
    if (!applies(call, formula_greater) || other->rank != 1 || other->dims[0] != 1 || is_dense(&call->inputs[0]) ||
        count <= TILE) {
        return run_kernel(call);
    }
    Tensor views[MAX_TENSORS];
    _Alignas(16) char zero[16] = {0};
    stage_inputs(call, views);
    compute(call, views, &call->out, 0, TILE);
    views[1].data = zero;
    views[1].offset = 0;
    compute(call, views, &call->out, TILE, count);
    return ACL_SUCCESS;
}

static aclnnStatus only_self_tested_for_emptiness(Call *call) {
    if (!applies(call, formula_greater) || out_count(call) || !element_count(&call->inputs[0].shape)) {
        return ACLNN_SUCCESS;
    }
    return standin_fail(ACLNN_ERR_INNER_TILING_ERROR, "%s: tiling found no work to share out", call->page->name);
}

static int empty_input_stalls(Call *call) {
    bool stalls = calls(call, "aclnnThreshold") && call->inputs[0].dtype == ACL_FLOAT16 && !out_count(call);
    return stalls ? KERNEL_STALLS : run_kernel(call);
}

const Fault LAYOUT_FAULTS[] = {
    {"operand-strides-ignored", .run = other_read_as_dense},
    {"zero-stride-skipped", .run = zero_stride_skipped},
    {"strided-output-as-dense", .run = output_written_densely},
    {"overlapping-output-fault", .run = overlapping_rows_trap},
    {"storage-shape-confused", .replan = storage_shape_compared},
    {"storage-shape-confused:offset-ignored", .run = offset_ignored},
    {"inplace-read-after-write", .run = source_overwritten},
    {"broadcast-merge-offset", .run = unmerged_strides_used},
    {"one-element-operand", .replan = rank_0_crashes},
    {"one-element-operand:first-tile-only", .run = one_element_lost_after_first_tile},
    {"empty-mishandled", .replan = only_self_tested_for_emptiness},
    {"empty-mishandled:stall", .run = empty_input_stalls},
    {0},
};
