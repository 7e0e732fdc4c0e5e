/* aclnnReduceSum. Terms are cast to the output's dtype, added in double or in 64 bits, and rounded or wrapped once. */
#include <string.h>

#include "families/operation.h"

enum { SELF, DIMS, KEEP_DIMS, DTYPE, OUT };

/* No axes means all of them. */
static aclnnStatus mark_axes(Operation *operation, bool reduced[MAX_RANK]) {
    int rank = tensor_at(operation, SELF)->shape.rank, axes = rank ? rank : 1;
    for (int axis = 0; axis < MAX_RANK; axis++) reduced[axis] = !length(operation, DIMS);
    for (int64_t i = 0; i < length(operation, DIMS); i++) {
        int64_t axis = items(operation, DIMS)[i].integer;
        REQUIRE(-axes <= axis && axis < axes, "an axis is out of range");
        REQUIRE(!reduced[(axis + axes) % axes], "an axis is repeated");
        reduced[(axis + axes) % axes] = true;
    }
    return ACLNN_SUCCESS;
}

static aclnnStatus check(Operation *operation) {
    DtypeSet dtypes = INTS | ONLY(BOOL) | short_floats() | ONLY(DOUBLE) | COMPLEXES;
    const Tensor *self = tensor_at(operation, SELF), *out = tensor_at(operation, OUT);
    RETURN_IF_FAILED(require_tensor(operation, SELF, dtypes, 0));
    RETURN_IF_FAILED(require_tensor(operation, OUT, dtypes, 0));
    REQUIRE(given(operation, DTYPE).integer == out->dtype, "dtype is not that of out");
    REQUIRE(size_of(self) || !among(out->dtype, COMPLEXES), "an empty self has no complex sum");
    bool reduced[MAX_RANK];
    RETURN_IF_FAILED(mark_axes(operation, reduced));
    Shape shape = {0};
    for (int axis = 0; axis < self->shape.rank; axis++) {
        if (!reduced[axis]) shape.dims[shape.rank++] = self->shape.dims[axis];
        else if (given(operation, KEEP_DIMS).integer) shape.dims[shape.rank++] = 1;
    }
    items(operation, SELF)->read_as = out->dtype;
    return require_shape(operation, OUT, &shape);
}

static void kernel(Operation *operation) {
    const Tensor *self = tensor_at(operation, SELF), *out = tensor_at(operation, OUT);
    const int64_t *dims = self->shape.dims;
    int rank = self->shape.rank, parts = among(out->dtype, COMPLEXES) ? 2 : 1;
    bool reduced[MAX_RANK], integral = among(out->dtype, INTEGRAL);
    int64_t steps[MAX_RANK], index[MAX_RANK] = {0}, to = 0;
    void *terms = staged_at(operation, SELF), *sums = staged_at(operation, OUT);
    if (!size_of(out)) return;
    mark_axes(operation, reduced);
    for (int64_t axis = rank - 1, step = parts; axis >= 0; axis--) {
        steps[axis] = reduced[axis] ? 0 : step;
        if (!reduced[axis]) step *= dims[axis];
    }
    memset(sums, 0, (size_t)(size_of(out) * parts) * sizeof(double));
    for (int64_t from = 0, end = size_of(self) * parts; from < end; from += parts) {
        if (integral) ((uint64_t *)sums)[to] += ((uint64_t *)terms)[from];
        else for (int part = 0; part < parts; part++) ((double *)sums)[to + part] += ((double *)terms)[from + part];
        for (int axis = rank - 1; axis >= 0; axis--) {
            to += steps[axis];
            if (++index[axis] < dims[axis]) break;
            to -= steps[axis] * dims[axis];
            index[axis] = 0;
        }
    }
}

const Operator REDUCE_SUM = {
    .name = "aclnnReduceSum", .check = check, .kernel = kernel,
    .params = {{"self", TENSOR, INPUT}, {"dims", INT_ARRAY, INPUT}, {"keepDims", NUMBER, INPUT},
               {"dtype", NUMBER, INPUT}, {"out", TENSOR, OUTPUT}},
};
