/* The first phase's checks: those of the pages, then those on memory that CANN leaves to the caller. */
#include "faults/faults.h"

static aclnnStatus invalid(const Call *call, const char *reason) {
    return standin_fail(ACLNN_ERR_PARAM_INVALID, "%s: %s", call->page->name, reason);
}

static aclnnStatus invalid_param(const Call *call, int param, const char *what, int value) {
    return standin_fail(ACLNN_ERR_PARAM_INVALID, "%s: argument %d has unsupported %s %d", call->page->name, param + 1,
                        what, value);
}

static bool waived(const Call *call, Check check) { return active_fault->waives && active_fault->waives(call, check); }

static aclnnStatus check_each_param(const Call *call) {
    const Page *page = call->page;
    DtypeSet absent = standin_settings()->product & ON_OLD && !(page->traits & BF16_ON_EVERY_PRODUCT) ? ONLY(BF16) : 0;
    for (int param = 0, tensors = 0, scalars = 0; page->params[param]; param++) {
        char kind = page->params[param];
        const Tensor *tensor = kind == 's' ? NULL : kind == 'o' ? &call->out : &call->inputs[tensors++];
        aclDataType dtype = tensor ? tensor->dtype : call->scalars[scalars++].dtype;
        if (!among(dtype, page->dtypes[param] & ~absent) && !waived(call, CHECK_DTYPE_LIST)) {
            return invalid_param(call, param, "dtype", dtype);
        }
        if (!tensor) continue;
        if (tensor->format != ACL_FORMAT_ND) return invalid_param(call, param, "format", tensor->format);
        int rank = tensor->shape.rank;
        if ((rank > MAX_RANK || (rank == 0 && page->traits & RANK_FROM_1)) && !waived(call, CHECK_RANK)) {
            return invalid_param(call, param, "rank", rank);
        }
        if (element_count(&tensor->shape) < 0) return invalid(call, "a shape has a negative axis or too many elements");
    }
    return ACLNN_SUCCESS;
}

static aclDataType promoted_dtype(const Call *call) {
    const Page *page = call->page;
    aclDataType dtype = call->inputs[0].dtype;
    if (page->traits & RESULT_IS_FLOATING && among(dtype, INTEGRAL)) {
        return promote_tensors(ACL_FLOAT, part_dtype(call->out.dtype));
    }
    if (page->promotion == IN_SELF_DTYPE) return dtype;
    if (page->promotion == BY_TENSOR_TABLE_WITH_OUT) return promote_tensors(dtype, call->out.dtype);
    if (call->tensor_count == 2) dtype = promote_tensors(dtype, call->inputs[1].dtype);
    int promoted_scalars = call->scalar_count - (page->traits & LAST_IS_ALPHA ? 1 : 0);
    for (int i = 0; i < promoted_scalars && dtype != ACL_DT_UNDEFINED; i++) {
        dtype =
            (page->promotion == BY_SCALAR_TABLE ? promote_with_scalar : promote_tensors)(dtype, call->scalars[i].dtype);
    }
    return dtype;
}

static aclnnStatus check_dtypes(Call *call) {
    unsigned traits = call->page->traits;
    aclDataType self = call->inputs[0].dtype, out = call->out.dtype, compute = promoted_dtype(call);
    if (compute == ACL_DT_UNDEFINED) return invalid(call, "the dtypes cannot be promoted");
    if (traits & OUT_LIKE_SELF && out != (traits & RESULT_IS_REAL ? part_dtype(self) : self)) {
        return invalid(call, "the dtype of out does not match that of self");
    }
    if (traits & RESULT_IS_FLOATING && among(self, INTEGRAL) && !among(out, FLOATS)) {
        return invalid(call, "an integer self needs a floating-point out");
    }
    if (traits & LAST_IS_ALPHA && !can_cast(call->scalars[call->scalar_count - 1].dtype, compute)) {
        return invalid(call, "alpha cannot be cast to the promoted dtype");
    }
    call->plan.compute = compute;
    call->plan.result = traits & RESULT_IS_BOOL ? ACL_BOOL : traits & RESULT_IS_REAL ? part_dtype(compute) : compute;
    return can_cast(call->plan.result, out) ? ACLNN_SUCCESS
                                            : invalid(call, "the result cannot be cast to the output's dtype");
}

/* The broadcasting page limits six dtypes to five runs of stretched and unstretched axes. Where its wording allows
 * several counts this takes the lowest: axes of length 1 are skipped, and it does not matter which side stretches. */
static bool exceeds_broadcast_limit(const Call *call, const Shape *shape) {
    if (!among(call->plan.compute, COMPLEXES | ONLY(DOUBLE) | ONLY(INT16) | ONLY(UINT16) | ONLY(UINT64))) return false;
    int runs = 0, previous = -1;
    for (int axis = 0; axis < shape->rank; axis++) {
        if (shape->dims[axis] == 1) continue;
        int stretched =
            dim_within(&call->inputs[0].shape, shape, axis) != dim_within(&call->inputs[1].shape, shape, axis);
        runs += stretched != previous;
        previous = stretched;
    }
    return runs >= 6 && element_count(shape) != 0;
}

static aclnnStatus check_shapes(const Call *call) {
    Shape shape = call->inputs[0].shape;
    if (call->tensor_count == 2) {
        if (!broadcast_shapes(&call->inputs[0].shape, &call->inputs[1].shape, &shape)) {
            return invalid(call, "the shapes cannot be broadcast");
        }
        if (exceeds_broadcast_limit(call, &shape)) {
            return invalid(call, "this dtype broadcasts over at most five merged axes");
        }
    }
    if (same_shape(&shape, &call->out.shape) || waived(call, CHECK_OUT_SHAPE)) return ACLNN_SUCCESS;
    return invalid(call, "the output does not have the shape of the result");
}

aclnnStatus check_arguments(Call *call) {
    RETURN_IF_FAILED(check_each_param(call));
    RETURN_IF_FAILED(check_dtypes(call));
    return check_shapes(call);
}

aclnnStatus check_storage(const char *name, const Tensor *tensor) {
    int64_t span = view_span(tensor), stored = element_count(&tensor->storage);
    if (span == 0) return ACLNN_SUCCESS;
    if (span < 0 || tensor->offset < 0 || stored < 0) {
        return standin_misuse(ACLNN_ERR_PARAM_INVALID, "%s: a stride, offset or storage axis is negative or absurd",
                              name);
    }
    if (tensor->offset > stored - span) {
        return standin_misuse(ACLNN_ERR_INNER_NULLPTR, "%s: a view reaches outside its storage", name);
    }
    Range storage = {(uintptr_t)tensor->data, (uint64_t)(stored * dtype_size(tensor->dtype))};
    if (storage.start % 32) return standin_misuse(ACLNN_ERR_PARAM_INVALID, "%s: data is not aligned to 32 bytes", name);
    if (standin_on_device(storage, false)) return ACLNN_SUCCESS;
    return standin_misuse(ACLNN_ERR_PARAM_INVALID, "%s: a storage is not within live memory of this device", name);
}

aclnnStatus check_memory(const Call *call) {
    for (int i = 0; i < call->tensor_count; i++) RETURN_IF_FAILED(check_storage(call->page->name, &call->inputs[i]));
    return check_storage(call->page->name, &call->out);
}
