/* Shapes, and walking a strided view in row-major order. */
#ifndef STANDIN_VIEWS_H
#define STANDIN_VIEWS_H

#include "opapi/lanes.h"

int64_t element_count(const Shape *shape); /* -1 for a negative axis or an absurd size */
bool same_shape(const Shape *a, const Shape *b);
bool broadcast_shapes(const Shape *a, const Shape *b, Shape *result);
int64_t dim_within(const Shape *shape, const Shape *larger, int axis); /* aligned on the right; 1 where absent */

bool is_dense(const Tensor *tensor);
int64_t view_span(const Tensor *tensor); /* elements from the first to the last; -1 for a negative or absurd stride */
Range view_range(const Tensor *tensor);
static inline uint64_t view_bytes(const Tensor *tensor) {
    return (uint64_t)element_count(&tensor->shape) * (uint64_t)dtype_size(tensor->dtype);
}
char *first_element(const Tensor *tensor);
Tensor dense_tensor(void *data, aclDataType dtype, const Shape *shape);
Tensor broadcast_view(const Tensor *tensor, const Shape *shape);

typedef struct {
    char *first;
    aclDataType dtype;
    int rank; /* after merging neighbouring axes; at least 1 */
    int64_t dims[DESCRIPTOR_RANK], strides[DESCRIPTOR_RANK], index[DESCRIPTOR_RANK], at;
} Cursor;

void cursor_start(Cursor *cursor, const Tensor *view, int64_t position);
void cursor_read(Cursor *cursor, Lanes *lanes, int count);
void cursor_write(Cursor *cursor, const Lanes *lanes);

#endif
