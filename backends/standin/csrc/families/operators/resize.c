/* aclnnResize. The page is silent on where samples lie: nearest rounds down, and bilinear uses pixel centres. */
#include <math.h>

#include "families/operation.h"

enum { SELF, SCALES, MODE, OUT };
enum { RANK = 4 };

static int height_axis(const Tensor *image) { return image->format == ACL_FORMAT_NHWC ? 1 : 2; }

static aclnnStatus check(Operation *operation) {
    const Tensor *self = tensor_at(operation, SELF), *out = tensor_at(operation, OUT);
    REQUIRE(text_is(operation, MODE, "nearest") || text_is(operation, MODE, "bilinear"),
            "mode is neither nearest nor bilinear");
    RETURN_IF_FAILED(require_dtypes(operation, SELF, ONLY(FLOAT) | (on(ON_950) ? HALVES : ONLY(FLOAT16))));
    REQUIRE(self->format == ACL_FORMAT_NCHW || (self->format == ACL_FORMAT_NHWC && on(ON_950)),
            "self has the wrong format");
    REQUIRE(out->dtype == self->dtype && out->format == self->format, "out and self differ in dtype or format");
    REQUIRE(self->shape.rank == RANK && out->shape.rank == RANK && length(operation, SCALES) == RANK,
            "self, out or scales has not four axes");
    REQUIRE(size_of(self) > 0 && size_of(out) > 0, "self or out is empty");
    for (int axis = 0; axis < RANK; axis++) {
        float scale = (float)items(operation, SCALES)[axis].real;
        REQUIRE(scale == 1 || axis == height_axis(self) || axis == height_axis(self) + 1, "only H and W can be scaled");
        REQUIRE(floorf((float)self->shape.dims[axis] * scale) == (float)out->shape.dims[axis],
                "the shape of out is not that of self, scaled");
    }
    return ACLNN_SUCCESS;
}

/* Two neighbouring samples along an axis, and the share of the second. */
typedef struct {
    int64_t low, high;
    double share;
} Between;

static Between source_of(int64_t index, int64_t from, int64_t to, bool nearest) {
    if (nearest) return (Between){index * from / to, index * from / to, 0};
    double place = fmin(fmax(((double)index + 0.5) * (double)from / (double)to - 0.5, 0), (double)(from - 1));
    return (Between){(int64_t)floor(place), (int64_t)ceil(place), place - floor(place)};
}

static double blend(double low, double high, double share) { return share ? low + (high - low) * share : low; }

static void kernel(Operation *operation) {
    const Tensor *self = tensor_at(operation, SELF), *out = tensor_at(operation, OUT);
    const int64_t *from = self->shape.dims + height_axis(self), *to = out->shape.dims + height_axis(self);
    const int64_t step = self->format == ACL_FORMAT_NHWC ? from[2] : 1; /* between neighbours in a row */
    const double *source = staged_at(operation, SELF);
    double *target = staged_at(operation, OUT);
    bool nearest = text_is(operation, MODE, "nearest");
    for (int64_t i = 0, count = size_of(out); i < count; i++) {
        Between y = source_of(i / step / to[1] % to[0], from[0], to[0], nearest);
        Between x = source_of(i / step % to[1], from[1], to[1], nearest);
        const double *plane = source + i / (step * to[1] * to[0]) * from[0] * from[1] * step + i % step;
        const double *upper = plane + y.low * from[1] * step, *lower = plane + y.high * from[1] * step;
        target[i] = blend(blend(upper[x.low * step], upper[x.high * step], x.share),
                          blend(lower[x.low * step], lower[x.high * step], x.share), y.share);
    }
}

const Operator RESIZE = {
    .name = "aclnnResize", .check = check, .kernel = kernel,
    .params = {{"self", TENSOR, INPUT}, {"scales", FLOAT_ARRAY, INPUT}, {"mode", TEXT, INPUT},
               {"out", TENSOR, OUTPUT}},
};
