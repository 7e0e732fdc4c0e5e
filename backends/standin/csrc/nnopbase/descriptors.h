/* What stands behind the handles of libnnopbase.so. */
#ifndef STANDIN_DESCRIPTORS_H
#define STANDIN_DESCRIPTORS_H

#include "aclnn/acl_meta.h"
#include "runtime/runtime.h"

enum {
    ACLNN_SUCCESS = 0,
    ACLNN_ERR_PARAM_NULLPTR = 161001,
    ACLNN_ERR_PARAM_INVALID = 161002,
    ACLNN_ERR_RUNTIME_ERROR = 361001,
    ACLNN_ERR_INNER = 561000,
    ACLNN_ERR_INNER_TILING_ERROR = 561002,
    ACLNN_ERR_INNER_FIND_KERNEL_ERROR = 561003,
    ACLNN_ERR_INNER_CREATE_EXECUTOR = 561101,
    ACLNN_ERR_INNER_NULLPTR = 561103,
    ACLNN_ERR_INNER_OPP_PATH_NOT_FOUND = 561107,
    ACLNN_ERR_INNER_OPP_KERNEL_PKG_NOT_FOUND = 561112,
};

enum { DESCRIPTOR_RANK = 25 };

typedef struct {
    int rank;
    int64_t dims[DESCRIPTOR_RANK];
} Shape;

typedef struct {
    char *data; /* the base of the storage */
    aclDataType dtype;
    aclFormat format;
    int64_t offset; /* in elements, like the strides */
    int64_t strides[DESCRIPTOR_RANK];
    Shape shape, storage;
} Tensor;

typedef struct {
    aclDataType dtype;
    _Alignas(16) char bytes[16];
} Scalar;

typedef struct {
    uint64_t count;
    const void *items[]; /* handles for a list, packed values for an array */
} Sequence;

/* 0 for the dtypes that no operator here takes. */
static inline int dtype_size(aclDataType dtype) {
    switch (dtype) {
    case ACL_BOOL: case ACL_INT8: case ACL_UINT8: return 1;
    case ACL_INT16: case ACL_UINT16: case ACL_FLOAT16: case ACL_BF16: return 2;
    case ACL_INT32: case ACL_UINT32: case ACL_FLOAT: case ACL_COMPLEX32: return 4;
    case ACL_INT64: case ACL_UINT64: case ACL_DOUBLE: case ACL_COMPLEX64: return 8;
    case ACL_COMPLEX128: return 16;
    default: return 0;
    }
}

/* Unsigned arithmetic, because a shape is not validated until an operator gets it. */
static inline void set_dense_strides(Tensor *tensor) {
    uint64_t stride = 1;
    for (int axis = tensor->shape.rank - 1; axis >= 0; axis--) {
        tensor->strides[axis] = (int64_t)(stride & INT64_MAX);
        stride *= (uint64_t)tensor->shape.dims[axis];
    }
}

#endif
