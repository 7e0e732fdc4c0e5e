/* aclnnSort. NaN is the greatest value. An unstable sort gives ties in reverse, so that none relies on their order. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "families/operation.h"

enum { SELF, STABLE, DIM, DESCENDING, VALUES, INDICES };

typedef struct {
    uint64_t rank; /* orders the values as they are wanted */
    int64_t tie;   /* the index, negated if ties are reversed */
} Key;

static int axis_of(Operation *operation) {
    int rank = tensor_at(operation, SELF)->shape.rank;
    return (int)((given(operation, DIM).integer + rank) % rank);
}

static aclnnStatus check(Operation *operation) {
    const Tensor *self = tensor_at(operation, SELF);
    DtypeSet dtypes = HALVES | ONLY(FLOAT) | INTS | ONLY(BOOL) | (on(ON_A2 | ON_A3) ? 0 : WIDE_UNSIGNED);
    RETURN_IF_FAILED(require_tensor(operation, SELF, dtypes, 1));
    RETURN_IF_FAILED(require_tensor(operation, VALUES, dtypes | (on(ON_950) ? 0 : ONLY(DOUBLE)), 1));
    RETURN_IF_FAILED(require_tensor(operation, INDICES, ONLY(INT64), 1));
    int64_t dim = given(operation, DIM).integer;
    REQUIRE(-self->shape.rank <= dim && dim < self->shape.rank, "dim is out of range");
    REQUIRE(!on(ON_A2 | ON_A3) || self->dtype != ACL_BF16 || self->shape.dims[axis_of(operation)] != 1,
            "BFLOAT16 is not sorted along an axis of length 1");
    REQUIRE(can_cast(self->dtype, tensor_at(operation, VALUES)->dtype), "self cannot be cast to valuesOut");
    items(operation, VALUES)->read_as = self->dtype;
    RETURN_IF_FAILED(require_shape(operation, VALUES, &self->shape));
    return require_shape(operation, INDICES, &self->shape);
}

static uint64_t scratch_size(Operation *operation) {
    const Tensor *self = tensor_at(operation, SELF);
    return size_of(self) ? (uint64_t)self->shape.dims[axis_of(operation)] * sizeof(Key) : 0;
}

static uint64_t rank_of(uint64_t bits, aclDataType dtype) {
    const uint64_t sign = UINT64_C(1) << 63;
    if (among(dtype, INTEGRAL)) return dtype == ACL_UINT64 ? bits : bits ^ sign;
    double value;
    memcpy(&value, &bits, sizeof value);
    return isnan(value) ? UINT64_MAX : value < 0 ? ~bits : bits | sign;
}

static int compare(const void *left, const void *right) {
    const Key *a = left, *b = right;
    return a->rank != b->rank ? (a->rank > b->rank ? 1 : -1) : (a->tie > b->tie) - (a->tie < b->tie);
}

static void kernel(Operation *operation) {
    const Tensor *self = tensor_at(operation, SELF);
    const uint64_t *source = staged_at(operation, SELF), flip = given(operation, DESCENDING).integer ? UINT64_MAX : 0;
    uint64_t *values = staged_at(operation, VALUES);
    int64_t *indices = staged_at(operation, INDICES), count = self->shape.dims[axis_of(operation)], step = 1;
    bool stable = given(operation, STABLE).integer;
    Key *keys = scratch(operation);
    for (int axis = axis_of(operation) + 1; axis < self->shape.rank; axis++) step *= self->shape.dims[axis];
    for (int64_t row = 0, rows = size_of(self) ? size_of(self) / count : 0; row < rows; row++) {
        int64_t first = row / step * step * count + row % step;
        for (int64_t i = 0; i < count; i++) {
            keys[i] = (Key){rank_of(source[first + i * step], self->dtype) ^ flip, stable ? i : -i};
        }
        qsort(keys, (size_t)count, sizeof *keys, compare);
        for (int64_t i = 0, at = first; i < count; i++, at += step) {
            indices[at] = llabs(keys[i].tie);
            values[at] = source[first + indices[at] * step];
        }
    }
}

const Operator SORT = {
    .name = "aclnnSort", .check = check, .kernel = kernel, .scratch_size = scratch_size,
    .params = {{"self", TENSOR, INPUT}, {"stable", NUMBER, INPUT}, {"dim", NUMBER, INPUT},
               {"descending", NUMBER, INPUT}, {"valuesOut", TENSOR, OUTPUT}, {"indicesOut", TENSOR, OUTPUT}},
};
