/* What libopapi_math.so exports. */
#include "entry_points/entry_point.h"

ENTRY_POINT(aclnnAbs, (In self, Out out), (self, out))
ENTRY_POINT(aclnnBitwiseNot, (In self, Out out), (self, out))
ENTRY_POINT(aclnnClampMax, (In self, Value bound, Out out), (self, bound, out))
ENTRY_POINT(aclnnInplaceClampMax, (In self, Value bound), (self, bound))
ENTRY_POINT(aclnnGtTensor, (In self, In other, Out out), (self, other, out))
ENTRY_POINT(aclnnInplaceGtTensor, (In self, In other), (self, other))

ENTRY_POINT(aclnnAdd, (In self, In other, Value alpha, Out out), (self, other, alpha, out))
ENTRY_POINT(aclnnInplaceAdd, (In self, In other, Value alpha), (self, other, alpha))
ENTRY_POINT(aclnnAdds, (In self, Value other, Value alpha, Out out), (self, other, alpha, out))
ENTRY_POINT(aclnnInplaceAdds, (In self, Value other, Value alpha), (self, other, alpha))
ENTRY_POINT(aclnnMul, (In self, In other, Out out), (self, other, out))
ENTRY_POINT(aclnnInplaceMul, (Out self, In other), (self, other))
ENTRY_POINT(aclnnMuls, (In self, Value other, Out out), (self, other, out))
ENTRY_POINT(aclnnInplaceMuls, (Out self, Value other), (self, other))
ENTRY_POINT(aclnnLog1p, (In self, Out out), (self, out))
ENTRY_POINT(aclnnInplaceLog1p, (Out self), (self))
ENTRY_POINT(aclnnExp, (In self, Out out), (self, out))
ENTRY_POINT(aclnnInplaceExp, (Out self), (self))

OPERATION(aclnnReduceSum, REDUCE_SUM, (In self, const aclIntArray *dims, bool keep, aclDataType dtype, Out out),
          ({self}, {dims}, {.integer = keep}, {.integer = dtype}, {out}))
OPERATION(aclnnSort, SORT, (In self, bool stable, int64_t dim, bool descending, Out values, Out indices),
          ({self}, {.integer = stable}, {.integer = dim}, {.integer = descending}, {values}, {indices}))
