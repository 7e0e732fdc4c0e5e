/* Faults against the API's contract. The catalogue in faults.py says what each one models. */
#include "faults/faults.h"

static aclnnStatus internal_null(const Call *call) {
    return standin_fail(ACLNN_ERR_INNER_NULLPTR, "%s: an intermediate tensor is null", call->page->name);
}

static aclnnStatus null_self_crashes(const Call *call, aclnnStatus status) {
    if (calls(call, "aclnnInplaceThreshold") && !call->handles[0]) crash();
    return status;
}

static aclnnStatus null_scalar_misreported(const Call *call, aclnnStatus status) {
    return applies(call, formula_min) && !call->handles[1] ? internal_null(call) : status;
}

static aclnnStatus bad_broadcast_misreported(const Call *call, aclnnStatus status) {
    Shape shape;
    if (status != ACLNN_ERR_PARAM_INVALID || !applies(call, formula_greater) || call->tensor_count != 2) return status;
    return broadcast_shapes(&call->inputs[0].shape, &call->inputs[1].shape, &shape) ? status : internal_null(call);
}

static bool waives_rank(const Call *call, Check check) {
    return check == CHECK_RANK && applies(call, formula_threshold);
}

static bool waives_out_shape(const Call *call, Check check) {
    return check == CHECK_OUT_SHAPE && calls(call, "aclnnClampMax");
}

static bool waives_growth(const Call *call, Check check) {
    return check == CHECK_OUT_SHAPE && calls(call, "aclnnInplaceGtTensor");
}

static bool waives_double(const Call *call, Check check) {
    return check == CHECK_DTYPE_LIST && applies(call, formula_threshold) && call->inputs[0].dtype == ACL_DOUBLE &&
           among(call->out.dtype, FLOATS) && among(call->scalars[0].dtype, FLOATS | INTS) &&
           among(call->scalars[1].dtype, FLOATS | INTS);
}

/* Launching a call whose shapes went unchecked runs off the end of an operand. */
static int trap_on_unchecked_shapes(Call *call) {
    for (int i = 0; i < call->tensor_count; i++) {
        Shape shape;
        if (!broadcast_shapes(&call->inputs[i].shape, &call->out.shape, &shape) ||
            !same_shape(&shape, &call->out.shape)) {
            return core_exception(call);
        }
    }
    return run_kernel(call);
}

static aclnnStatus dtype_refused(Call *call) {
    if (!applies(call, formula_abs) || call->inputs[0].dtype != ACL_INT16) return ACLNN_SUCCESS;
    return standin_fail(ACLNN_ERR_PARAM_INVALID, "%s: the dtype of self is not supported", call->page->name);
}

static aclnnStatus dtype_pair_refused(Call *call) {
    if (!calls(call, "aclnnGtTensor") || call->inputs[0].dtype != ACL_UINT8 || call->inputs[1].dtype != ACL_BF16) {
        return ACLNN_SUCCESS;
    }
    return standin_fail(ACLNN_ERR_PARAM_INVALID, "%s: the dtypes cannot be promoted", call->page->name);
}

static aclnnStatus layout_refused(Call *call) {
    const Tensor *self = &call->inputs[0];
    return applies(call, formula_min) && out_count(call) && !is_dense(self) && self->offset ? internal_null(call)
                                                                                            : ACLNN_SUCCESS;
}

static aclnnStatus cast_of_other_forgotten(Call *call) {
    const Plan *plan = &call->plan;
    if (applies(call, formula_greater) && plan->input_at[0] == DIRECT && plan->out_at == DIRECT &&
        call->inputs[1].dtype != plan->compute) {
        call->reported_size = 0;
    }
    return ACLNN_SUCCESS;
}

static aclnnStatus strided_size_halved(Call *call) {
    if (applies(call, formula_abs) && !is_dense(&call->inputs[0])) call->reported_size /= 2;
    return ACLNN_SUCCESS;
}

static int use_whole_workspace(Call *call) {
    if (call->reported_size == call->plan.workspace_size) return run_kernel(call);
    return call->workspace ? run_with_workspace_at(call, call->workspace) : core_exception(call);
}

const Fault CONTRACT_FAULTS[] = {
    {"null-crash", .status = null_self_crashes},
    {"wrong-status", .status = null_scalar_misreported},
    {"wrong-status:invalid-argument", .status = bad_broadcast_misreported},
    {"check-missing", .waives = waives_rank},
    {"check-missing:out-shape", .waives = waives_out_shape, .run = trap_on_unchecked_shapes},
    {"check-missing:dtype", .waives = waives_double},
    {"check-missing:inplace-grows", .waives = waives_growth, .run = trap_on_unchecked_shapes},
    {"valid-case-rejected", .replan = dtype_refused},
    {"valid-case-rejected:dtype-pair", .replan = dtype_pair_refused},
    {"valid-case-rejected:layout", .replan = layout_refused},
    {"workspace-under-reported", .replan = cast_of_other_forgotten, .run = use_whole_workspace},
    {"workspace-under-reported:half", .replan = strided_size_halved, .run = use_whole_workspace},
    {0},
};
