/* What libopapi_nn.so exports. As in CANN, it builds on libopapi_math.so. */
#include "opapi/entry_point.h"

ENTRY_POINT(aclnnThreshold, (In self, Value threshold, Value value, Out out), (self, threshold, value, out))
#ifndef STANDIN_MISSING_SYMBOL
ENTRY_POINT(aclnnInplaceThreshold, (Out self, Value threshold, Value value), (self, threshold, value))
#endif
ENTRY_POINT(aclnnLeakyRelu, (In self, Value slope, Out out), (self, slope, out))
ENTRY_POINT(aclnnInplaceLeakyRelu, (Out self, Value slope), (self, slope))
