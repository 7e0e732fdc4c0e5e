/* The conditions that most pages state. */
#include "families/operation.h"

aclnnStatus require(const Operation *operation, bool holds, aclnnStatus status, const char *reason) {
    return holds ? ACLNN_SUCCESS : standin_fail(status, "%s: %s", operation->operator->name, reason);
}

static aclnnStatus unsupported(const Operation *operation, int at, const char *what) {
    const Operator *operator = operation->operator;
    return standin_fail(ACLNN_ERR_PARAM_INVALID, "%s: %s has the wrong %s", operator->name, operator->params[at].name,
                        what);
}

aclnnStatus require_dtypes(Operation *operation, int at, DtypeSet dtypes) {
    for (int64_t i = 0; i < length(operation, at); i++) {
        const Tensor *tensor = &items(operation, at)[i].tensor;
        if (!among(tensor->dtype, dtypes)) return unsupported(operation, at, "dtype");
        if (size_of(tensor) < 0) return unsupported(operation, at, "shape");
    }
    return ACLNN_SUCCESS;
}

aclnnStatus require_tensor(Operation *operation, int at, DtypeSet dtypes, int least_rank) {
    for (int64_t i = 0; i < length(operation, at); i++) {
        const Tensor *tensor = &items(operation, at)[i].tensor;
        if (tensor->format != ACL_FORMAT_ND) return unsupported(operation, at, "format");
        if (tensor->shape.rank < least_rank || tensor->shape.rank > MAX_RANK) return unsupported(operation, at, "rank");
    }
    return require_dtypes(operation, at, dtypes);
}

aclnnStatus require_shape(Operation *operation, int at, const Shape *shape) {
    const Tensor *tensor = tensor_at(operation, at);
    return !tensor || same_shape(&tensor->shape, shape) ? ACLNN_SUCCESS : unsupported(operation, at, "shape");
}
