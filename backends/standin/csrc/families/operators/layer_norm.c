/* aclnnLayerNorm and aclnnLayerNormBackward, in double. */
#include <math.h>

#include "families/operation.h"

enum { X, NORMALIZED, WEIGHT, BIAS, EPS, OUT, MEAN_OUT, RSTD_OUT };
enum { GRAD, B_X, B_NORMALIZED, MEAN, RSTD, B_WEIGHT, B_BIAS, MASK, GRAD_INPUT, GRAD_WEIGHT, GRAD_BIAS };

/* The input as a matrix whose rows are normalised. */
typedef struct {
    Shape row, statistic;
    int64_t rows, width;
} Rows;

static Rows rows_of(Operation *operation, int input) {
    const Shape *shape = &tensor_at(operation, input)->shape;
    Rows rows = {.row.rank = (int)length(operation, input + 1), .statistic = *shape};
    for (int axis = 0, first = shape->rank - rows.row.rank; axis < rows.row.rank; axis++) {
        rows.row.dims[axis] = shape->dims[first + axis];
        rows.statistic.dims[first + axis] = 1;
    }
    rows.rows = element_count(&rows.statistic);
    rows.width = element_count(&rows.row);
    return rows;
}

static bool has_dtype(const Tensor *tensor, aclDataType dtype) { return !tensor || tensor->dtype == dtype; }

/* In both prototypes normalizedShape follows the input, and the bias the weight. */
static aclnnStatus check_shared(Operation *operation, int input_at, int weight_at) {
    const Param *params = operation->operator->params;
    for (int at = 0; params[at].name; at++) {
        if (holds_tensors(&params[at]) && takes_part(operation, at)) {
            RETURN_IF_FAILED(require_tensor(operation, at, short_floats(), 1));
        }
    }
    const Tensor *input = tensor_at(operation, input_at);
    const Tensor *weight = tensor_at(operation, weight_at), *bias = tensor_at(operation, weight_at + 1);
    int64_t axes = length(operation, input_at + 1);
    REQUIRE(1 <= axes && axes <= input->shape.rank, "normalizedShape is empty or longer than the shape of input");
    Rows rows = rows_of(operation, input_at);
    for (int axis = 0; axis < axes; axis++) {
        REQUIRE(items(operation, input_at + 1)[axis].integer == rows.row.dims[axis],
                "the shape of input does not end in normalizedShape");
    }
    aclDataType dtype = weight ? weight->dtype : bias ? bias->dtype : input->dtype;
    REQUIRE((dtype == input->dtype || dtype == ACL_FLOAT) && has_dtype(bias, dtype),
            "weight and bias do not share the dtype of input, or FLOAT");
    RETURN_IF_FAILED(require_shape(operation, weight_at, &rows.row));
    return require_shape(operation, weight_at + 1, &rows.row);
}

static aclnnStatus check_forward(Operation *operation) {
    RETURN_IF_FAILED(check_shared(operation, X, WEIGHT));
    const Tensor *input = tensor_at(operation, X);
    Rows rows = rows_of(operation, X);
    for (int at = OUT; at <= RSTD_OUT; at++) {
        REQUIRE(has_dtype(tensor_at(operation, at), input->dtype), "an output and input differ in dtype");
    }
    RETURN_IF_FAILED(require_shape(operation, OUT, &input->shape));
    RETURN_IF_FAILED(require_shape(operation, MEAN_OUT, &rows.statistic));
    return require_shape(operation, RSTD_OUT, &rows.statistic);
}

static void forward(Operation *operation) {
    Rows rows = rows_of(operation, X);
    const double *x = staged_at(operation, X), *weight = staged_at(operation, WEIGHT);
    const double *bias = staged_at(operation, BIAS);
    double *out = staged_at(operation, OUT), *means = staged_at(operation, MEAN_OUT);
    double *rstds = staged_at(operation, RSTD_OUT);
    for (int64_t row = 0, first = 0; row < rows.rows; row++, first += rows.width) {
        double sum = 0, squares = 0;
        for (int64_t i = 0; i < rows.width; i++) sum += x[first + i];
        double mean = sum / (double)rows.width;
        for (int64_t i = 0; i < rows.width; i++) squares += (x[first + i] - mean) * (x[first + i] - mean);
        double rstd = 1 / sqrt(squares / (double)rows.width + given(operation, EPS).real);
        for (int64_t i = 0; i < rows.width; i++) {
            out[first + i] = (x[first + i] - mean) * rstd * (weight ? weight[i] : 1) + (bias ? bias[i] : 0);
        }
        if (means) means[row] = mean;
        if (rstds) rstds[row] = rstd;
    }
}

static aclnnStatus check_mask(Operation *operation) {
    for (int64_t i = 0; i < 3 && i < length(operation, MASK); i++) {
        bool wanted = items(operation, MASK)[i].integer, present = length(operation, GRAD_INPUT + (int)i);
        RETURN_IF_FAILED(require(operation, present || !wanted, ACLNN_ERR_PARAM_NULLPTR, "a wanted output is null"));
        if (present) items(operation, GRAD_INPUT + (int)i)->skipped = !wanted;
    }
    REQUIRE(length(operation, MASK) == 3, "outputMask has not three elements");
    return ACLNN_SUCCESS;
}

static aclnnStatus check_backward(Operation *operation) {
    RETURN_IF_FAILED(check_mask(operation));
    RETURN_IF_FAILED(check_shared(operation, B_X, B_WEIGHT));
    const Tensor *input = tensor_at(operation, B_X), *mean = tensor_at(operation, MEAN);
    Rows rows = rows_of(operation, B_X);
    REQUIRE(size_of(input), "input is empty");
    REQUIRE(has_dtype(tensor_at(operation, GRAD), input->dtype), "gradOut and input differ in dtype");
    REQUIRE(has_dtype(tensor_at(operation, RSTD), mean->dtype) && dtype_size(mean->dtype) >= dtype_size(input->dtype),
            "mean and rstd differ in dtype, or are narrower than input");
    REQUIRE(size_of(mean) == rows.rows, "mean has not one element for each row");
    RETURN_IF_FAILED(require_shape(operation, RSTD, &mean->shape));
    for (int at = GRAD_INPUT; at <= GRAD_BIAS; at++) {
        const Shape *shape = at == GRAD_INPUT ? &input->shape : &rows.row;
        if (takes_part(operation, at)) RETURN_IF_FAILED(require_shape(operation, at, shape));
    }
    return require_shape(operation, GRAD, &input->shape);
}

static void backward(Operation *operation) {
    Rows rows = rows_of(operation, B_X);
    const double *grad = staged_at(operation, GRAD), *x = staged_at(operation, B_X);
    const double *mean = staged_at(operation, MEAN), *rstd = staged_at(operation, RSTD);
    const double *weight = staged_at(operation, B_WEIGHT);
    double *by_input = staged_at(operation, GRAD_INPUT), *by_weight = staged_at(operation, GRAD_WEIGHT);
    double *by_bias = staged_at(operation, GRAD_BIAS);
    for (int64_t row = 0, first = 0; row < rows.rows; row++, first += rows.width) {
        double plain = 0, crossed = 0;
        for (int64_t i = 0; i < rows.width; i++) {
            double normal = (x[first + i] - mean[row]) * rstd[row], scaled = grad[first + i] * (weight ? weight[i] : 1);
            plain += scaled;
            crossed += scaled * normal;
            if (by_weight) by_weight[i] = (row ? by_weight[i] : 0) + grad[first + i] * normal;
            if (by_bias) by_bias[i] = (row ? by_bias[i] : 0) + grad[first + i];
        }
        for (int64_t i = 0; by_input && i < rows.width; i++) {
            double normal = (x[first + i] - mean[row]) * rstd[row], scaled = grad[first + i] * (weight ? weight[i] : 1);
            by_input[first + i] = (scaled - (plain + normal * crossed) / (double)rows.width) * rstd[row];
        }
    }
}

const Operator LAYER_NORM = {
    .name = "aclnnLayerNorm", .check = check_forward, .kernel = forward,
    .params = {{"input", TENSOR, INPUT}, {"normalizedShape", INT_ARRAY, INPUT},
               {"weightOptional", TENSOR, INPUT | OPTIONAL}, {"biasOptional", TENSOR, INPUT | OPTIONAL},
               {"eps", NUMBER, INPUT}, {"out", TENSOR, OUTPUT}, {"meanOutOptional", TENSOR, OUTPUT | OPTIONAL},
               {"rstdOutOptional", TENSOR, OUTPUT | OPTIONAL}},
};

const Operator LAYER_NORM_BACKWARD = {
    .name = "aclnnLayerNormBackward", .check = check_backward, .kernel = backward,
    .params = {{"gradOut", TENSOR, INPUT}, {"input", TENSOR, INPUT}, {"normalizedShape", INT_ARRAY, INPUT},
               {"mean", TENSOR, INPUT}, {"rstd", TENSOR, INPUT}, {"weightOptional", TENSOR, INPUT | OPTIONAL},
               {"biasOptional", TENSOR, INPUT | OPTIONAL}, {"outputMask", BOOL_ARRAY, INPUT},
               {"gradInputOut", TENSOR, OUTPUT | OPTIONAL}, {"gradWeightOut", TENSOR, OUTPUT | OPTIONAL},
               {"gradBiasOut", TENSOR, OUTPUT | OPTIONAL}},
};
