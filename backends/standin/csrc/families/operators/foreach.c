/* aclnnForeachAddList and aclnnForeachAddScalarList. Their pages give 561002 for what only tiling would notice. */
#include <math.h>

#include "families/operation.h"

#define TILING(condition, reason) RETURN_IF_FAILED(require(operation, condition, ACLNN_ERR_INNER_TILING_ERROR, reason))

enum { X, X2, ALPHA, LIST_OUT };
enum { SCALARS = 1, SCALAR_LIST_OUT };
static const DtypeSet DTYPES = ONLY(FLOAT) | HALVES | ONLY(INT32);

/* A list's dtype is that of its first member. */
static aclnnStatus check_dtype(Operation *operation, int at) {
    RETURN_IF_FAILED(require_dtypes(operation, at, DTYPES));
    REQUIRE(tensor_at(operation, at)->dtype == tensor_at(operation, X)->dtype, "the lists differ in dtype");
    for (int64_t i = 0; i < length(operation, at); i++) {
        REQUIRE(items(operation, at)[i].tensor.format == ACL_FORMAT_ND, "a member is not in ND");
    }
    return ACLNN_SUCCESS;
}

/* An output may be larger than its input, and then gets the result at its start. */
static aclnnStatus check_members(Operation *operation, int at) {
    TILING(length(operation, at) == length(operation, X), "the lists differ in length");
    for (int64_t i = 0; i < length(operation, at); i++) {
        Tensor *member = &items(operation, at)[i].tensor, *x = &items(operation, X)[i].tensor;
        TILING(member->dtype == tensor_at(operation, at)->dtype, "the members of a list differ in dtype");
        TILING(member->shape.rank <= MAX_RANK, "a member has over 8 axes");
        if (!(operation->operator->params[at].flags & OUTPUT)) {
            TILING(same_shape(&member->shape, &x->shape), "the inputs differ in shape");
            continue;
        }
        TILING(size_of(member) >= size_of(x), "an output is smaller than its input");
        REQUIRE(!size_of(member) || is_dense(member), "an output is not contiguous");
        member->shape = x->shape;
        set_dense_strides(member);
    }
    return ACLNN_SUCCESS;
}

static aclnnStatus check_list(Operation *operation) {
    const int lists[] = {X, X2, LIST_OUT};
    const Tensor *alpha = tensor_at(operation, ALPHA);
    aclDataType dtype = tensor_at(operation, X)->dtype;
    for (size_t i = 0; i < COUNT_OF(lists); i++) RETURN_IF_FAILED(check_dtype(operation, lists[i]));
    RETURN_IF_FAILED(require_tensor(operation, ALPHA, UINT64_C(1) << (dtype == ACL_BF16 ? ACL_FLOAT : dtype), 0));
    for (size_t i = 0; i < COUNT_OF(lists); i++) RETURN_IF_FAILED(check_members(operation, lists[i]));
    TILING(size_of(alpha) == 1, "alpha has not exactly one element");
    return ACLNN_SUCCESS;
}

static aclnnStatus check_scalar_list(Operation *operation) {
    RETURN_IF_FAILED(check_dtype(operation, X));
    RETURN_IF_FAILED(check_dtype(operation, SCALAR_LIST_OUT));
    aclDataType wanted = tensor_at(operation, X)->dtype == ACL_INT32 ? ACL_INT64 : ACL_FLOAT;
    for (int64_t i = 0; i < length(operation, SCALARS); i++) {
        REQUIRE(items(operation, SCALARS)[i].scalar.dtype == wanted, "a scalar's dtype does not go with that of x");
    }
    TILING(length(operation, SCALARS) == length(operation, X), "the lists differ in length");
    RETURN_IF_FAILED(check_members(operation, X));
    return check_members(operation, SCALAR_LIST_OUT);
}

static void add_list(Operation *operation) {
    const void *alpha = staged_at(operation, ALPHA);
    for (int64_t member = 0; member < length(operation, X); member++) {
        const Item *x = &items(operation, X)[member];
        const void *a = staged(operation, x), *b = staged(operation, &items(operation, X2)[member]);
        void *sum = staged(operation, &items(operation, LIST_OUT)[member]);
        for (int64_t i = 0, count = size_of(&x->tensor); i < count; i++) {
            if (x->tensor.dtype == ACL_INT32) {
                ((int64_t *)sum)[i] = ((const int64_t *)a)[i] + ((const int64_t *)b)[i] * *(const int64_t *)alpha;
            } else {
                ((double *)sum)[i] = fma(((const double *)b)[i], *(const double *)alpha, ((const double *)a)[i]);
            }
        }
    }
}

static void add_scalar_list(Operation *operation) {
    for (int64_t member = 0; member < length(operation, X); member++) {
        const Item *x = &items(operation, X)[member];
        const void *a = staged(operation, x), *scalar = items(operation, SCALARS)[member].scalar.bytes;
        void *sum = staged(operation, &items(operation, SCALAR_LIST_OUT)[member]);
        bool integral = x->tensor.dtype == ACL_INT32;
        for (int64_t i = 0, count = size_of(&x->tensor); i < count; i++) {
            if (integral) ((uint64_t *)sum)[i] = ((const uint64_t *)a)[i] + *(const uint64_t *)scalar;
            else ((double *)sum)[i] = ((const double *)a)[i] + *(const float *)scalar;
        }
    }
}

const Operator FOREACH_ADD_LIST = {
    .name = "aclnnForeachAddList", .check = check_list, .kernel = add_list,
    .params = {{"x1", TENSOR_LIST, INPUT}, {"x2", TENSOR_LIST, INPUT}, {"alpha", TENSOR, INPUT},
               {"out", TENSOR_LIST, OUTPUT}},
};

const Operator FOREACH_ADD_SCALAR_LIST = {
    .name = "aclnnForeachAddScalarList", .check = check_scalar_list, .kernel = add_scalar_list,
    .params = {{"x", TENSOR_LIST, INPUT}, {"scalars", SCALAR_LIST, INPUT}, {"out", TENSOR_LIST, OUTPUT}},
};
