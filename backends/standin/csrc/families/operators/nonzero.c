/* aclnnNonzero. The caller describes out at its largest, and the kernel gives it its real shape. */
#include "families/operation.h"

enum { SELF, OUT };

static aclnnStatus check(Operation *operation) {
    const Tensor *self = tensor_at(operation, SELF), *out = tensor_at(operation, OUT);
    DtypeSet dtypes = short_floats() | ONLY(DOUBLE) | INTS | ONLY(BOOL) | (on(ON_950) ? WIDE_UNSIGNED : 0);
    RETURN_IF_FAILED(require_tensor(operation, SELF, dtypes, 0));
    RETURN_IF_FAILED(require_tensor(operation, OUT, ONLY(INT64), 2));
    for (int axis = 0; axis < self->shape.rank; axis++) {
        REQUIRE(on(ON_950) || self->shape.dims[axis] <= INT32_MAX, "an axis of self is too long");
    }
    REQUIRE(out->shape.rank == 2 && (!size_of(out) || is_dense(out)), "out is no contiguous matrix");
    REQUIRE(size_of(out) >= size_of(self) * self->shape.rank, "out has no room for every element of self");
    items(operation, SELF)->read_as = ACL_BOOL;
    return ACLNN_SUCCESS;
}

static void kernel(Operation *operation) {
    const Shape *shape = &tensor_at(operation, SELF)->shape;
    const int64_t *nonzero = staged_at(operation, SELF);
    int64_t *positions = staged_at(operation, OUT), found = 0;
    for (int64_t i = 0, count = element_count(shape); i < count; i++) {
        if (!nonzero[i]) continue;
        for (int64_t axis = shape->rank - 1, rest = i; axis >= 0; rest /= shape->dims[axis--]) {
            positions[found * shape->rank + axis] = rest % shape->dims[axis];
        }
        found++;
    }
    tensor_at(operation, OUT)->shape = (Shape){2, {found, shape->rank}};
}

const Operator NONZERO = {
    .name = "aclnnNonzero", .check = check, .kernel = kernel, .resizes = true,
    .params = {{"self", TENSOR, INPUT}, {"out", TENSOR, OUTPUT}},
};
