/* Creating and destroying descriptors. As in CANN, creating one validates almost nothing. */
#include "nnopbase/descriptors.h"

#include <stdlib.h>
#include <string.h>

static bool read_shape(Shape *shape, const int64_t *dims, uint64_t rank) {
    if (rank > DESCRIPTOR_RANK || (rank && !dims)) return false;
    shape->rank = (int)rank;
    if (rank) memcpy(shape->dims, dims, rank * sizeof *dims);
    return true;
}

aclTensor *aclCreateTensor(const int64_t *dims, uint64_t rank, aclDataType dtype, const int64_t *strides,
                           int64_t offset, aclFormat format, const int64_t *storage_dims, uint64_t storage_rank,
                           void *data) {
    Tensor tensor = {.data = data, .dtype = dtype, .format = format, .offset = offset};
    if (!read_shape(&tensor.shape, dims, rank) || !read_shape(&tensor.storage, storage_dims, storage_rank)) {
        standin_fail(ACLNN_ERR_PARAM_INVALID, "aclCreateTensor: a shape is null or has over %d axes", DESCRIPTOR_RANK);
        return NULL;
    }
    if (strides) memcpy(tensor.strides, strides, rank * sizeof *strides);
    else set_dense_strides(&tensor);
    return standin_open(LIVE_TENSORS, &tensor, sizeof tensor);
}

aclScalar *aclCreateScalar(void *value, aclDataType dtype) {
    Scalar scalar = {.dtype = dtype};
    if (!value || !dtype_size(dtype) || dtype == ACL_COMPLEX32) {
        standin_fail(ACLNN_ERR_PARAM_INVALID, "aclCreateScalar: null value or unsupported dtype %d", (int)dtype);
        return NULL;
    }
    memcpy(scalar.bytes, value, (size_t)dtype_size(dtype));
    return standin_open(LIVE_SCALARS, &scalar, sizeof scalar);
}

/* C++'s `operator new[]`, where the program has one: there a shape is freed with `delete[]`, as CANN's is. */
extern void *_Znam(size_t size) __attribute__((weak));

aclnnStatus aclGetViewShape(const aclTensor *tensor, int64_t **dims, uint64_t *rank) {
    if (!tensor || !dims || !rank) return standin_fail(ACLNN_ERR_PARAM_NULLPTR, "%s: an argument is null", __func__);
    const Tensor *contents = standin_contents(LIVE_TENSORS, tensor);
    if (!contents) return standin_misuse(ACLNN_ERR_PARAM_INVALID, "%s: the tensor is not live", __func__);
    size_t size = (size_t)contents->shape.rank * sizeof **dims;
    if (!(*dims = (_Znam ? _Znam : malloc)(size))) return standin_fail(ACLNN_ERR_INNER, "out of host memory");
    memcpy(*dims, contents->shape.dims, size);
    *rank = (uint64_t)contents->shape.rank;
    return ACLNN_SUCCESS;
}

static void *create_sequence(Counter kind, const void *items, uint64_t count, size_t item_size) {
    if (!items) count = 0;
    Sequence *sequence = count <= UINT32_MAX ? malloc(sizeof *sequence + count * item_size) : NULL;
    if (!sequence) return NULL;
    sequence->count = count;
    if (count) memcpy(sequence->items, items, count * item_size);
    void *handle = standin_open(kind, sequence, sizeof *sequence + count * item_size);
    free(sequence);
    return handle;
}

aclIntArray *aclCreateIntArray(const int64_t *values, uint64_t count) {
    return create_sequence(LIVE_INT_ARRAYS, values, count, sizeof *values);
}

aclFloatArray *aclCreateFloatArray(const float *values, uint64_t count) {
    return create_sequence(LIVE_FLOAT_ARRAYS, values, count, sizeof *values);
}

aclBoolArray *aclCreateBoolArray(const bool *values, uint64_t count) {
    return create_sequence(LIVE_BOOL_ARRAYS, values, count, sizeof *values);
}

aclTensorList *aclCreateTensorList(const aclTensor *const *tensors, uint64_t count) {
    return create_sequence(LIVE_TENSOR_LISTS, tensors, count, sizeof *tensors);
}

aclScalarList *aclCreateScalarList(const aclScalar *const *scalars, uint64_t count) {
    return create_sequence(LIVE_SCALAR_LISTS, scalars, count, sizeof *scalars);
}

static aclnnStatus destroy(const char *caller, Counter kind, const void *handle) {
    if (!handle || standin_close(kind, handle)) return ACLNN_SUCCESS;
    return standin_misuse(ACLNN_ERR_PARAM_INVALID, "%s: %p is destroyed already or was never created", caller, handle);
}

/* A list owns its members. */
static aclnnStatus destroy_list(const char *caller, Counter kind, Counter member_kind, const void *handle) {
    const Sequence *list = standin_contents(kind, handle);
    aclnnStatus members = ACLNN_SUCCESS;
    for (uint64_t i = 0; list && i < list->count; i++) {
        if (destroy(caller, member_kind, list->items[i])) members = ACLNN_ERR_PARAM_INVALID;
    }
    RETURN_IF_FAILED(destroy(caller, kind, handle));
    return members;
}

aclnnStatus aclDestroyTensor(const aclTensor *tensor) { return destroy(__func__, LIVE_TENSORS, tensor); }
aclnnStatus aclDestroyScalar(const aclScalar *scalar) { return destroy(__func__, LIVE_SCALARS, scalar); }
aclnnStatus aclDestroyIntArray(const aclIntArray *array) { return destroy(__func__, LIVE_INT_ARRAYS, array); }
aclnnStatus aclDestroyFloatArray(const aclFloatArray *array) { return destroy(__func__, LIVE_FLOAT_ARRAYS, array); }
aclnnStatus aclDestroyBoolArray(const aclBoolArray *array) { return destroy(__func__, LIVE_BOOL_ARRAYS, array); }

aclnnStatus aclDestroyTensorList(const aclTensorList *list) {
    return destroy_list(__func__, LIVE_TENSOR_LISTS, LIVE_TENSORS, list);
}

aclnnStatus aclDestroyScalarList(const aclScalarList *list) {
    return destroy_list(__func__, LIVE_SCALAR_LISTS, LIVE_SCALARS, list);
}

aclnnStatus aclDestroyAclOpExecutor(aclOpExecutor *executor) {
    if (!executor) return standin_misuse(ACLNN_ERR_INNER_NULLPTR, "%s: null executor", __func__);
    return destroy(__func__, LIVE_EXECUTORS, executor);
}

aclnnStatus aclSetAclOpExecutorRepeatable(aclOpExecutor *executor) {
    if (!executor) return standin_misuse(ACLNN_ERR_INNER_NULLPTR, "%s: null executor", __func__);
    return standin_fail(ACLNN_ERR_INNER, "the stand-in has no repeatable executors");
}

aclnnStatus aclnnInit(const char *config_path) {
    (void)config_path;
    return ACLNN_SUCCESS;
}

aclnnStatus aclnnFinalize(void) { return ACLNN_SUCCESS; }
