/* The example's custom operator, as a team's libcust_opapi.so on top of the stand-in. -DPOWER=2 makes it wrong. */
#include <math.h>
#include <string.h>

#include "nnopbase/descriptors.h"

static Tensor source, target;

static float *element(const Tensor *tensor, int64_t n) {
    int64_t place = tensor->offset;
    for (int axis = tensor->shape.rank; axis-- > 0; n /= tensor->shape.dims[axis])
        place += n % tensor->shape.dims[axis] * tensor->strides[axis];
    return (float *)tensor->data + place;
}

int aclnnCubeGetWorkspaceSize(const aclTensor *x, aclTensor *out, uint64_t *size, aclOpExecutor **executor) {
    if (!x || !out || !size || !executor) return ACLNN_ERR_PARAM_NULLPTR;
    source = *(Tensor *)standin_contents(LIVE_TENSORS, x);
    target = *(Tensor *)standin_contents(LIVE_TENSORS, out);
    int rank = source.shape.rank;
    if (source.dtype != ACL_FLOAT || target.dtype != ACL_FLOAT || rank > 8 || rank != target.shape.rank ||
        memcmp(source.shape.dims, target.shape.dims, (size_t)rank * sizeof(int64_t)))
        return ACLNN_ERR_PARAM_INVALID;
    *size = 0;
    *executor = (aclOpExecutor *)&source;
    return ACLNN_SUCCESS;
}

int aclnnCube(void *workspace, uint64_t size, aclOpExecutor *executor, aclrtStream stream) {
    int64_t count = 1;
    for (int axis = 0; axis < source.shape.rank; axis++) count *= source.shape.dims[axis];
    for (int64_t n = 0; n < count; n++) *element(&target, n) = (float)pow(*element(&source, n), POWER);
    return ACLNN_SUCCESS;
}
