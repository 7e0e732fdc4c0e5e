/* What libopapi_nn.so exports. As in CANN, it builds on libopapi_math.so. */
#include "entry_points/entry_point.h"

ENTRY_POINT(aclnnThreshold, (In self, Value threshold, Value value, Out out), (self, threshold, value, out))
#ifndef STANDIN_MISSING_SYMBOL
ENTRY_POINT(aclnnInplaceThreshold, (Out self, Value threshold, Value value), (self, threshold, value))
#endif
ENTRY_POINT(aclnnLeakyRelu, (In self, Value slope, Out out), (self, slope, out))
ENTRY_POINT(aclnnInplaceLeakyRelu, (Out self, Value slope), (self, slope))

OPERATION(aclnnForeachAddList, FOREACH_ADD_LIST, (List x1, List x2, In alpha, List out), ({x1}, {x2}, {alpha}, {out}))
OPERATION(aclnnForeachAddScalarList, FOREACH_ADD_SCALAR_LIST, (List x, const aclScalarList *scalars, List out),
          ({x}, {scalars}, {out}))
OPERATION(aclnnNonzero, NONZERO, (In self, Out out), ({self}, {out}))
OPERATION(aclnnGeluBackwardV2, GELU_BACKWARD_V2, (In grad, In self, char *approximate, Out out),
          ({grad}, {self}, {approximate}, {out}))
OPERATION(aclnnLayerNorm, LAYER_NORM,
          (In input, const aclIntArray *shape, In weight, In bias, double eps, Out out, Out mean, Out rstd),
          ({input}, {shape}, {weight}, {bias}, {.real = eps}, {out}, {mean}, {rstd}))
OPERATION(aclnnLayerNormBackward, LAYER_NORM_BACKWARD,
          (In grad, In input, const aclIntArray *shape, In mean, In rstd, In weight, In bias, const aclBoolArray *mask,
           Out by_input, Out by_weight, Out by_bias),
          ({grad}, {input}, {shape}, {mean}, {rstd}, {weight}, {bias}, {mask}, {by_input}, {by_weight}, {by_bias}))
