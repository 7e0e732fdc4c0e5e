/* What libopapi_cv.so exports. As in CANN, it builds on libopapi_math.so. */
#include "entry_points/entry_point.h"

OPERATION(aclnnResize, RESIZE, (In self, const aclFloatArray *scales, const char *mode, Out out),
          ({self}, {scales}, {mode}, {out}))
