#include "opapi/views.h"

#include <string.h>

/* Far above any memory, and low enough that byte counts cannot overflow. */
static const int64_t ELEMENT_LIMIT = INT64_C(1) << 54;

int64_t element_count(const Shape *shape) {
    int64_t count = 1;
    bool empty = false;
    for (int axis = 0; axis < shape->rank; axis++) {
        int64_t dim = shape->dims[axis];
        if (dim == 0) empty = true;
        else if (dim < 0 || dim > ELEMENT_LIMIT / count) return -1;
        else count *= dim;
    }
    return empty ? 0 : count;
}

bool same_shape(const Shape *a, const Shape *b) {
    return a->rank == b->rank && memcmp(a->dims, b->dims, (size_t)a->rank * sizeof *a->dims) == 0;
}

int64_t dim_within(const Shape *shape, const Shape *larger, int axis) {
    int own_axis = axis - (larger->rank - shape->rank);
    return own_axis < 0 ? 1 : shape->dims[own_axis];
}

bool broadcast_shapes(const Shape *a, const Shape *b, Shape *result) {
    result->rank = a->rank > b->rank ? a->rank : b->rank;
    for (int axis = 0; axis < result->rank; axis++) {
        int64_t left = dim_within(a, result, axis), right = dim_within(b, result, axis);
        if (left != right && left != 1 && right != 1) return false;
        result->dims[axis] = left == 1 ? right : left;
    }
    return true;
}

bool is_dense(const Tensor *tensor) {
    int64_t expected = 1;
    for (int axis = tensor->shape.rank - 1; axis >= 0; axis--) {
        if (tensor->shape.dims[axis] != 1 && tensor->strides[axis] != expected) return false;
        expected *= tensor->shape.dims[axis];
    }
    return true;
}

int64_t view_span(const Tensor *tensor) {
    if (element_count(&tensor->shape) == 0) return 0;
    int64_t span = 1;
    for (int axis = 0; axis < tensor->shape.rank; axis++) {
        int64_t steps = tensor->shape.dims[axis] - 1, stride = tensor->strides[axis];
        if (steps && (stride < 0 || stride > ELEMENT_LIMIT / steps)) return -1;
        span += steps * stride;
    }
    return span;
}

Range view_range(const Tensor *tensor) {
    uint64_t size = (uint64_t)dtype_size(tensor->dtype);
    return (Range){(uintptr_t)tensor->data + (uint64_t)tensor->offset * size, (uint64_t)view_span(tensor) * size};
}

char *first_element(const Tensor *tensor) { return tensor->data + tensor->offset * dtype_size(tensor->dtype); }

Tensor dense_tensor(void *data, aclDataType dtype, const Shape *shape) {
    Tensor tensor = {.data = data, .dtype = dtype, .format = ACL_FORMAT_ND, .shape = *shape, .storage = *shape};
    set_dense_strides(&tensor);
    return tensor;
}

Tensor broadcast_view(const Tensor *tensor, const Shape *shape) {
    Tensor view = *tensor;
    view.shape = *shape;
    for (int axis = 0; axis < shape->rank; axis++) {
        bool stretched = dim_within(&tensor->shape, shape, axis) == 1;
        view.strides[axis] = stretched ? 0 : tensor->strides[axis - (shape->rank - tensor->shape.rank)];
    }
    return view;
}

void cursor_start(Cursor *cursor, const Tensor *view, int64_t position) {
    int last = 0;
    cursor->dims[0] = cursor->strides[0] = 1;
    for (int axis = 0; axis < view->shape.rank; axis++) {
        int64_t dim = view->shape.dims[axis], stride = view->strides[axis];
        if (dim == 1) continue;
        if (cursor->dims[last] == 1 || cursor->strides[last] == dim * stride) cursor->dims[last] *= dim;
        else cursor->dims[++last] = dim;
        cursor->strides[last] = stride;
    }
    cursor->first = first_element(view);
    cursor->dtype = view->dtype;
    cursor->rank = last + 1;
    cursor->at = 0;
    for (int axis = last; axis >= 0; axis--) {
        cursor->index[axis] = position % cursor->dims[axis];
        cursor->at += cursor->index[axis] * cursor->strides[axis];
        position /= cursor->dims[axis];
    }
}

/* Moves along the innermost axis, at most to its end. */
static inline void advance(Cursor *cursor, int64_t steps) {
    for (int axis = cursor->rank - 1; axis >= 0; axis--, steps = 1) {
        cursor->at += steps * cursor->strides[axis];
        if ((cursor->index[axis] += steps) < cursor->dims[axis]) return;
        cursor->at -= cursor->dims[axis] * cursor->strides[axis];
        cursor->index[axis] = 0;
    }
}

static inline void copy_run(char *to, int64_t to_step, const char *from, int64_t from_step, int64_t count, int size) {
#define COPY(bytes) \
    for (int64_t i = 0; i < count; i++) memcpy(to + i * to_step * bytes, from + i * from_step * bytes, bytes)
    switch (size) {
    case 1: COPY(1); break;
    case 2: COPY(2); break;
    case 4: COPY(4); break;
    case 8: COPY(8); break;
    default: COPY(16);
    }
#undef COPY
}

static void transfer(Cursor *cursor, char *packed, int count, bool writing) {
    int inner = cursor->rank - 1, size = dtype_size(cursor->dtype);
    for (int64_t left = count, run; left > 0; left -= run, packed += run * size) {
        run = cursor->dims[inner] - cursor->index[inner];
        if (run > left) run = left;
        char *element = cursor->first + cursor->at * size;
        if (writing) copy_run(element, cursor->strides[inner], packed, 1, run, size);
        else copy_run(packed, 1, element, cursor->strides[inner], run, size);
        advance(cursor, run);
    }
}

/* The next elements where they lie side by side, else NULL. */
static char *take_adjacent(Cursor *cursor, int count) {
    int inner = cursor->rank - 1;
    if (cursor->strides[inner] != 1 || cursor->dims[inner] - cursor->index[inner] < count) return NULL;
    char *elements = cursor->first + cursor->at * dtype_size(cursor->dtype);
    advance(cursor, count);
    return elements;
}

void cursor_read(Cursor *cursor, Lanes *lanes, int count) {
    _Alignas(16) char packed[LANES * 16];
    const char *adjacent = take_adjacent(cursor, count);
    if (!adjacent) transfer(cursor, packed, count, false);
    lanes_load(lanes, cursor->dtype, adjacent ? adjacent : packed, count);
}

void cursor_write(Cursor *cursor, const Lanes *lanes) {
    _Alignas(16) char packed[LANES * 16];
    char *adjacent = take_adjacent(cursor, lanes->count);
    lanes_store(lanes, adjacent ? adjacent : packed);
    if (!adjacent) transfer(cursor, packed, lanes->count, true);
}
