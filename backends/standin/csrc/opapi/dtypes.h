/* Sets of dtypes, and the general pages on promotion and casting. */
#ifndef STANDIN_DTYPES_H
#define STANDIN_DTYPES_H

#include "nnopbase/descriptors.h"

typedef uint64_t DtypeSet;
#define ONLY(name) (UINT64_C(1) << ACL_##name)
#define SIGNED_INTS (ONLY(INT8) | ONLY(INT16) | ONLY(INT32) | ONLY(INT64))
#define INTS (SIGNED_INTS | ONLY(UINT8))
#define WIDE_UNSIGNED (ONLY(UINT16) | ONLY(UINT32) | ONLY(UINT64))
#define INTEGRAL (INTS | WIDE_UNSIGNED | ONLY(BOOL))
#define HALVES (ONLY(FLOAT16) | ONLY(BF16))
#define FLOATS (HALVES | ONLY(FLOAT) | ONLY(DOUBLE))
#define COMPLEXES (ONLY(COMPLEX64) | ONLY(COMPLEX128))
#define ANY_COMPLEX (COMPLEXES | ONLY(COMPLEX32))

static inline bool among(aclDataType dtype, DtypeSet set) { return (unsigned)dtype < 64 && (set >> dtype & 1); }

/* Both return ACL_DT_UNDEFINED where the table has a cross. */
aclDataType promote_tensors(aclDataType a, aclDataType b);
aclDataType promote_with_scalar(aclDataType tensor, aclDataType scalar);
bool can_cast(aclDataType from, aclDataType to);
aclDataType part_dtype(aclDataType dtype); /* of a complex number's parts; any other dtype is its own */

#endif
