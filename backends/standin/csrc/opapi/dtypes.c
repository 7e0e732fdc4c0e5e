/* The two promotion tables and the casting page, written as the rules that generate them. */
#include "opapi/dtypes.h"

aclDataType part_dtype(aclDataType dtype) {
    switch (dtype) {
    case ACL_COMPLEX32: return ACL_FLOAT16;
    case ACL_COMPLEX64: return ACL_FLOAT;
    case ACL_COMPLEX128: return ACL_DOUBLE;
    default: return dtype;
    }
}

static aclDataType complex_of(aclDataType part) {
    return part == ACL_FLOAT16 ? ACL_COMPLEX32 : part == ACL_DOUBLE ? ACL_COMPLEX128 : ACL_COMPLEX64;
}

static int category(aclDataType dtype) {
    return dtype == ACL_BOOL ? 0 : among(dtype, INTEGRAL) ? 1 : among(dtype, FLOATS) ? 2 : 3;
}

aclDataType promote_tensors(aclDataType a, aclDataType b) {
    if (a == b) return a;
    if (among(a, WIDE_UNSIGNED) || among(b, WIDE_UNSIGNED)) return ACL_DT_UNDEFINED;
    if (category(a) < category(b)) return promote_tensors(b, a);
    if (among(a, ANY_COMPLEX)) return b == ACL_BF16 ? a : complex_of(promote_tensors(part_dtype(a), part_dtype(b)));
    if (category(a) > category(b)) return a;
    if (dtype_size(a) != dtype_size(b)) return dtype_size(a) > dtype_size(b) ? a : b;
    return among(a, FLOATS) ? ACL_FLOAT : ACL_INT16; /* FLOAT16 with BFLOAT16, or INT8 with UINT8 */
}

aclDataType promote_with_scalar(aclDataType tensor, aclDataType scalar) {
    if (among(tensor, ANY_COMPLEX)) return scalar == ACL_DOUBLE ? ACL_COMPLEX128 : tensor;
    if (among(scalar, ANY_COMPLEX)) return complex_of(tensor);
    if (category(scalar) <= category(tensor)) return tensor;
    if (among(scalar, FLOATS)) return among(tensor, WIDE_UNSIGNED) ? ACL_DT_UNDEFINED : ACL_FLOAT;
    return among(scalar, WIDE_UNSIGNED) ? ACL_DT_UNDEFINED : scalar;
}

bool can_cast(aclDataType from, aclDataType to) { return category(from) <= category(to); }
