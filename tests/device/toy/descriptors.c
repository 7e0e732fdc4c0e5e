#include <stdlib.h>
#include <string.h>

#include "toy.h"

int toy_width(aclDataType dtype) {
    static const int WIDTHS[ACL_LAST_DTYPE + 1] = {
        [0] = 4, [1] = 2,  [2] = 1,  [3] = 4,  [4] = 1,  [6] = 2,   [7] = 2,  [8] = 4,
        [9] = 8, [10] = 8, [11] = 8, [12] = 1, [16] = 8, [17] = 16, [27] = 2, [33] = 4,
    };
    return WIDTHS[dtype];
}

int64_t toy_count(const aclTensor *tensor) {
    int64_t count = 1;
    for (uint64_t axis = 0; axis < tensor->rank; axis++) count *= tensor->shape[axis];
    return count;
}

unsigned char *toy_element(const aclTensor *tensor, int64_t index) {
    int64_t place = tensor->offset;
    for (uint64_t axis = tensor->rank; axis--; index /= tensor->shape[axis]) {
        place += index % tensor->shape[axis] * tensor->strides[axis];
    }
    return tensor->data + place * toy_width(tensor->dtype);
}

aclTensor *aclCreateTensor(const int64_t *shape, uint64_t rank, aclDataType dtype, const int64_t *strides,
                           int64_t offset, int format, const int64_t *storage, uint64_t storage_rank, void *data) {
    if (rank > MOST_AXES || storage_rank > MOST_AXES) return NULL;
    aclTensor *tensor = malloc(sizeof *tensor);
    *tensor = (aclTensor){.offset = offset, .rank = rank, .storage_rank = storage_rank, dtype, format, data};
    memcpy(tensor->shape, shape, rank * sizeof *shape);
    memcpy(tensor->strides, strides, rank * sizeof *strides);
    memcpy(tensor->storage, storage, storage_rank * sizeof *storage);
    return tensor;
}

aclScalar *aclCreateScalar(void *value, aclDataType dtype) {
    if (dtype == 33) return NULL; /* as in CANN, there is no COMPLEX32 scalar */
    aclScalar *scalar = calloc(1, sizeof *scalar);
    scalar->dtype = dtype;
    memcpy(scalar->bytes, value, toy_width(dtype));
    return scalar;
}

aclnnStatus aclDestroyTensor(aclTensor *tensor) { return free(tensor), 0; }
aclnnStatus aclDestroyScalar(aclScalar *scalar) { return free(scalar), 0; }

#define CREATE(Type)                                                               \
    acl##Type *aclCreate##Type(const void *items, uint64_t count) {                \
        acl##Type *made = malloc(sizeof *made + count * sizeof *made->items);      \
        made->count = count;                                                       \
        return memcpy(made->items, items, count * sizeof *made->items), made;      \
    }
#define ARRAY(Type) CREATE(Type) aclnnStatus aclDestroy##Type(acl##Type *array) { return free(array), 0; }
#define LIST(Type)                                                                 \
    CREATE(Type) aclnnStatus aclDestroy##Type(acl##Type *list) {                   \
        for (uint64_t i = 0; i < list->count; i++) free(list->items[i]);           \
        return free(list), 0;                                                      \
    }
ARRAY(IntArray) ARRAY(FloatArray) ARRAY(BoolArray) LIST(TensorList) LIST(ScalarList)

aclnnStatus aclGetViewShape(const aclTensor *tensor, int64_t **shape, uint64_t *rank) {
    *shape = memcpy(malloc(sizeof tensor->shape), tensor->shape, sizeof tensor->shape), *rank = tensor->rank;
    return 0;
}

int64_t toy_destroyed_executors;
aclnnStatus aclDestroyAclOpExecutor(aclOpExecutor *executor) { return toy_destroyed_executors += executor != NULL, 0; }
