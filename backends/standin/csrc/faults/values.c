/* Faults in values and dtypes. The catalogue in faults.py says what each one models. */
#include <float.h>
#include <math.h>

#include "faults/faults.h"

#define EACH for (int i = 0; i < x->count; i++)

static bool on_path(const Call *call, Formula *formula, aclDataType dtype) {
    return applies(call, formula) && call->plan.compute == dtype;
}

static void pass_through(Lanes *lanes, aclDataType dtype) {
    aclDataType own = lanes->dtype;
    lanes_convert(lanes, dtype);
    lanes_convert(lanes, own);
}

static void convert_scalar(Scalar *scalar, aclDataType dtype) {
    Lanes lanes;
    lanes_load(&lanes, scalar->dtype, scalar->bytes, 1);
    lanes_convert(&lanes, dtype);
    lanes_store(&lanes, scalar->bytes);
    scalar->dtype = dtype;
}

static bool int32_via_float32(const Call *call, Lanes *x) {
    if (!on_path(call, formula_threshold, ACL_INT32)) return false;
    EACH {
        double rounded = (float)x->integer[i];
        x->integer[i] = rounded > INT32_MAX ? INT32_MAX : (int64_t)rounded;
    }
    return false;
}

static bool int64_via_float64(const Call *call, Lanes *x) {
    if (!on_path(call, formula_greater, ACL_INT64)) return false;
    lanes_convert(x, ACL_DOUBLE);
    lanes_convert(x + 1, ACL_DOUBLE);
    return false;
}

static aclnnStatus scalar_via_float32(Call *call) {
    if (on_path(call, formula_min, ACL_INT32)) convert_scalar(&call->scalars[0], ACL_FLOAT);
    return ACLNN_SUCCESS;
}

/* On Adds, whose page makes a wider dtype due. For Muls the tensor-scalar table prescribes this very rounding. */
static aclnnStatus scalar_narrowed_to_half(Call *call) {
    aclDataType self = call->inputs[0].dtype;
    if (calls(call, "aclnnAdds") && among(self, HALVES)) convert_scalar(&call->scalars[0], self);
    return ACLNN_SUCCESS;
}

static aclnnStatus scalar_narrowed_to_int8(Call *call) {
    if (calls(call, "aclnnAdds") && call->inputs[0].dtype == ACL_INT8) convert_scalar(&call->scalars[0], ACL_INT8);
    return ACLNN_SUCCESS;
}

static aclnnStatus scalar_bits_misread(Call *call) {
    if (on_path(call, formula_min, ACL_BF16) && call->scalars[0].dtype == ACL_FLOAT) call->scalars[0].dtype = ACL_BF16;
    return ACLNN_SUCCESS;
}

static bool inputs_in_out_dtype(const Call *call, Lanes *x, const char *name) {
    if (!calls(call, name) || call->plan.compute != ACL_FLOAT || call->out.dtype != ACL_FLOAT16) return false;
    pass_through(x, ACL_FLOAT16);
    pass_through(x + 1, ACL_FLOAT16);
    return false;
}

static bool add_in_out_dtype(const Call *call, Lanes *x) { return inputs_in_out_dtype(call, x, "aclnnAdd"); }
static bool compare_in_out_dtype(const Call *call, Lanes *x) { return inputs_in_out_dtype(call, x, "aclnnGtTensor"); }

static bool rank_0_is_weak(const Call *call, Lanes *x) {
    const Tensor *self = &call->inputs[0], *other = &call->inputs[1];
    if (!applies(call, formula_greater) || !among(self->dtype, FLOATS) || !among(other->dtype, FLOATS)) return false;
    if (self->shape.rank > 0 && other->shape.rank == 0) pass_through(x + 1, self->dtype);
    if (self->shape.rank == 0 && other->shape.rank > 0) pass_through(x, other->dtype);
    return false;
}

static bool other_as_self(const Call *call, Lanes *x) {
    const DtypeSet bytes = ONLY(INT8) | ONLY(UINT8);
    if (applies(call, formula_greater) && among(call->inputs[0].dtype, bytes) && among(call->inputs[1].dtype, bytes)) {
        pass_through(x + 1, call->inputs[0].dtype);
    }
    return false;
}

static bool nan_is_greater(const Call *call, Lanes *x) {
    if (!on_path(call, formula_greater, ACL_FLOAT16)) return false;
    EACH x->bits[i] = !(x->real[i] <= x[1].real[i]);
    x->dtype = ACL_BOOL;
    return true;
}

static bool nan_becomes_bound(const Call *call, Lanes *x) {
    if (!on_path(call, formula_min, ACL_FLOAT)) return false;
    EACH x->real[i] = x->real[i] <= x[1].real[i] ? x->real[i] : x[1].real[i];
    return true;
}

static bool threshold_is_inclusive(const Call *call, Lanes *x) {
    if (!on_path(call, formula_threshold, ACL_FLOAT)) return false;
    EACH x->real[i] = x->real[i] >= x[1].real[i] ? x->real[i] : x[2].real[i];
    return true;
}

static bool negative_zero_kept(const Call *call, Lanes *x) {
    if (!on_path(call, formula_abs, ACL_FLOAT16)) return false;
    EACH x->real[i] = x->real[i] < 0 ? -x->real[i] : x->real[i];
    return true;
}

static bool infinity_saturated(const Call *call, Lanes *x) {
    if (call->plan.result != ACL_FLOAT16) return false;
    call->page->formula(x);
    EACH x->real[i] = isinf(x->real[i]) ? copysign(65504, x->real[i]) : x->real[i];
    return true;
}

static bool float_floor(const Call *call, Lanes *x) {
    if (on_path(call, formula_min, ACL_FLOAT)) EACH x->real[i] = x->real[i] < -FLT_MAX ? -FLT_MAX : x->real[i];
    return false;
}

static bool int64_floor(const Call *call, Lanes *x) {
    if (on_path(call, formula_min, ACL_INT64)) {
        EACH x->integer[i] = x->integer[i] < INT32_MIN ? INT32_MIN : x->integer[i];
    }
    return false;
}

static bool parts_squared(const Call *call, Lanes *x) {
    if (!on_path(call, formula_abs, ACL_COMPLEX64)) return false;
    EACH {
        float real = (float)x->real[i], imaginary = (float)x->imaginary[i];
        x->real[i] = sqrtf(real * real + imaginary * imaginary);
    }
    x->dtype = ACL_FLOAT;
    return true;
}

static bool branches_blended(const Call *call, Lanes *x) {
    if (!on_path(call, formula_leaky_relu, ACL_FLOAT)) return false;
    EACH {
        float value = (float)x->real[i], mask = value > 0;
        x->real[i] = mask * value + (1 - mask) * ((float)x[1].real[i] * value);
    }
    return true;
}

static bool subnormals_flushed(const Call *call, Lanes *operands) {
    if (!on_path(call, formula_greater, ACL_FLOAT)) return false;
    for (Lanes *x = operands; x < operands + 2; x++) EACH x->real[i] = fabs(x->real[i]) < FLT_MIN ? 0 : x->real[i];
    return false;
}

/* Leaves values that the correct rounding afterwards does not change. */
static void round_directed(Lanes *x, aclDataType dtype, bool upward) {
    EACH {
        double value = x->real[i];
        uint16_t bits = half_bits(value, dtype);
        double nearest = half_value(bits, dtype);
        bool away_from_zero = upward && value > 0;
        if (away_from_zero && nearest < value) bits++;
        if (!away_from_zero && fabs(nearest) > fabs(value)) bits--;
        x->real[i] = half_value(bits, dtype);
    }
}

static void float16_rounded_up(Lanes *x, aclDataType dtype) {
    if (x->dtype == ACL_FLOAT && dtype == ACL_FLOAT16) round_directed(x, dtype, true);
}

static void bfloat16_truncated(Lanes *x, aclDataType dtype) {
    if (x->dtype == ACL_FLOAT && dtype == ACL_BF16) round_directed(x, dtype, false);
}

static bool exp_drifts_locally(const Call *call, Lanes *x) {
    if (!on_path(call, formula_exp, ACL_FLOAT)) return false;
    EACH x->real[i] = exp(x->real[i]) * (fabs(x->real[i]) > 0.73 && fabs(x->real[i]) < 0.84 ? 1 + 2e-5 : 1);
    lanes_settle(x);
    return true;
}

static bool log1p_adds_first(const Call *call, Lanes *x) {
    if (!on_path(call, formula_log1p, ACL_FLOAT)) return false;
    EACH x->real[i] = log((float)(1 + x->real[i]));
    lanes_settle(x);
    return true;
}

static bool uint8_compared_as_signed(const Call *call, Lanes *x) {
    if (!on_path(call, formula_threshold, ACL_UINT8)) return false;
    EACH x->bits[i] = (x->bits[i] ^ 0x80) > (x[1].bits[i] ^ 0x80) ? x->bits[i] : x[2].bits[i];
    return true;
}

static bool abs_saturates(const Call *call, Lanes *x) {
    if (on_path(call, formula_abs, ACL_INT8)) EACH x->integer[i] += x->integer[i] == INT8_MIN;
    return false;
}

static bool bool_flipped_bitwise(const Call *call, Lanes *x) {
    if (!on_path(call, formula_not, ACL_BOOL)) return false;
    EACH x->bits[i] ^= 0xFF;
    return true;
}

const Fault VALUE_FAULTS[] = {
    {"int-via-float32", .formula = int32_via_float32},
    {"int-via-float32:int64-via-float64", .formula = int64_via_float64},
    {"scalar-via-float32", .replan = scalar_via_float32},
    {"scalar-narrowed-early", .replan = scalar_narrowed_to_half},
    {"scalar-narrowed-early:integer-wraps", .replan = scalar_narrowed_to_int8},
    {"scalar-bits-misread", .replan = scalar_bits_misread},
    {"compute-in-out-dtype", .formula = add_in_out_dtype},
    {"compute-in-out-dtype:comparison", .formula = compare_in_out_dtype},
    {"wrong-promotion", .formula = rank_0_is_weak},
    {"wrong-promotion:other-as-self", .formula = other_as_self},
    {"nan-wrong-branch", .formula = nan_is_greater},
    {"nan-wrong-branch:bound-returned", .formula = nan_becomes_bound},
    {"boundary-equality", .formula = threshold_is_inclusive},
    {"signed-zero-lost", .formula = negative_zero_kept},
    {"inf-saturated", .formula = infinity_saturated},
    {"missing-bound-finite", .formula = float_floor},
    {"missing-bound-finite:int64", .formula = int64_floor},
    {"intermediate-overflow", .formula = parts_squared},
    {"intermediate-overflow:masked-blend", .formula = branches_blended},
    {"subnormal-flushed", .formula = subnormals_flushed},
    {"wrong-rounding-mode", .before_cast = float16_rounded_up},
    {"wrong-rounding-mode:truncate", .before_cast = bfloat16_truncated},
    {"range-local-inaccuracy", .formula = exp_drifts_locally},
    {"range-local-inaccuracy:naive-log1p", .formula = log1p_adds_first},
    {"small-int-path-wrong", .formula = uint8_compared_as_signed},
    {"small-int-path-wrong:abs-saturates", .formula = abs_saturates},
    {"small-int-path-wrong:bool-not-bitwise", .formula = bool_flipped_bitwise},
    {0},
};
