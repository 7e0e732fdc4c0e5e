/* aclnnGeluBackwardV2, in double. */
#include <math.h>

#include "families/operation.h"

enum { GRAD, SELF, APPROXIMATE, OUT };

static aclnnStatus check(Operation *operation) {
    Tensor *grad = tensor_at(operation, GRAD), *self = tensor_at(operation, SELF);
    Shape shape;
    RETURN_IF_FAILED(require_tensor(operation, GRAD, short_floats(), 0));
    RETURN_IF_FAILED(require_tensor(operation, SELF, short_floats(), 0));
    RETURN_IF_FAILED(require_tensor(operation, OUT, UINT64_C(1) << promote_tensors(grad->dtype, self->dtype), 0));
    REQUIRE(text_is(operation, APPROXIMATE, "none") || text_is(operation, APPROXIMATE, "tanh"),
            "approximate is neither none nor tanh");
    REQUIRE(broadcast_shapes(&grad->shape, &self->shape, &shape), "the shapes cannot be broadcast");
    RETURN_IF_FAILED(require_shape(operation, OUT, &shape));
    *grad = broadcast_view(grad, &shape);
    *self = broadcast_view(self, &shape);
    return ACLNN_SUCCESS;
}

static double slope(double x) { return erfc(-x / M_SQRT2) / 2 + x * exp(-x * x / 2) / sqrt(2 * M_PI); }

/* (1 + tanh u) / 2 is the logistic function of 2u, which does not cancel in the tails. */
static double approximate_slope(double x) {
    const double scale = sqrt(2 / M_PI), cubic = 0.044715;
    double u = scale * (x + cubic * x * x * x), up = 1 / (1 + exp(-2 * u)), down = 1 / (1 + exp(2 * u));
    return up + 2 * x * up * down * scale * (1 + 3 * cubic * x * x);
}

static void kernel(Operation *operation) {
    double (*derivative)(double) = text_is(operation, APPROXIMATE, "tanh") ? approximate_slope : slope;
    const double *grad = staged_at(operation, GRAD), *x = staged_at(operation, SELF);
    double *out = staged_at(operation, OUT);
    for (int64_t i = 0, count = size_of(tensor_at(operation, OUT)); i < count; i++) out[i] = grad[i] * derivative(x[i]);
}

const Operator GELU_BACKWARD_V2 = {
    .name = "aclnnGeluBackwardV2", .check = check, .kernel = kernel,
    .params = {{"gradOutput", TENSOR, INPUT}, {"self", TENSOR, INPUT}, {"approximate", TEXT, INPUT},
               {"gradInput", TENSOR, OUTPUT}},
};
