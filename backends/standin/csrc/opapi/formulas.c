/* The formulas of the pages. Arithmetic is done in double or in 64 bits, then rounded or wrapped once. */
#include <complex.h>
#include <math.h>

#include "opapi/call.h"

#define EACH for (int i = 0, count_ = x->count; i < count_; i++)

void formula_abs(Lanes *x) {
    if (among(x->dtype, FLOATS)) {
        EACH x->real[i] = fabs(x->real[i]);
    } else if (among(x->dtype, SIGNED_INTS)) {
        EACH x->bits[i] = x->integer[i] < 0 ? 0 - x->bits[i] : x->bits[i];
        lanes_settle(x);
    } else if (among(x->dtype, ANY_COMPLEX)) {
        EACH x->real[i] = hypot(x->real[i], x->imaginary[i]);
        x->dtype = part_dtype(x->dtype);
        lanes_settle(x);
    }
}

void formula_not(Lanes *x) {
    uint64_t flipped = x->dtype == ACL_BOOL ? 1 : UINT64_MAX;
    EACH x->bits[i] ^= flipped;
    lanes_settle(x);
}

void formula_min(Lanes *x) {
    const Lanes *bound = x + 1;
    if (among(x->dtype, INTEGRAL)) {
        EACH x->integer[i] = x->integer[i] > bound->integer[i] ? bound->integer[i] : x->integer[i];
    } else {
        EACH x->real[i] = (x->real[i] > bound->real[i]) | (isnan(bound->real[i]) != 0) ? bound->real[i] : x->real[i];
    }
}

void formula_threshold(Lanes *x) {
    const Lanes *limit = x + 1, *value = x + 2;
    if (among(x->dtype, INTEGRAL)) {
        EACH x->integer[i] = x->integer[i] > limit->integer[i] ? x->integer[i] : value->integer[i];
    } else {
        EACH x->real[i] = x->real[i] > limit->real[i] ? x->real[i] : value->real[i];
    }
}

void formula_greater(Lanes *x) {
    const Lanes *y = x + 1;
    if (x->dtype == ACL_UINT64) EACH x->bits[i] = x->bits[i] > y->bits[i];
    else if (among(x->dtype, INTEGRAL)) EACH x->bits[i] = x->integer[i] > y->integer[i];
    else EACH x->bits[i] = x->real[i] > y->real[i];
    x->dtype = ACL_BOOL;
}

void formula_add(Lanes *x) {
    const Lanes *y = x + 1, *alpha = x + 2;
    if (among(x->dtype, INTEGRAL)) EACH x->bits[i] += alpha->bits[i] * y->bits[i];
    else if (among(x->dtype, FLOATS)) EACH x->real[i] = fma(alpha->real[i], y->real[i], x->real[i]);
    else EACH {
        x->real[i] += alpha->real[i] * y->real[i] - alpha->imaginary[i] * y->imaginary[i];
        x->imaginary[i] += alpha->real[i] * y->imaginary[i] + alpha->imaginary[i] * y->real[i];
    }
    lanes_settle(x);
}

void formula_multiply(Lanes *x) {
    const Lanes *y = x + 1;
    if (among(x->dtype, INTEGRAL)) EACH x->bits[i] *= y->bits[i];
    else if (among(x->dtype, FLOATS)) EACH x->real[i] *= y->real[i];
    else EACH {
        double real = x->real[i] * y->real[i] - x->imaginary[i] * y->imaginary[i];
        x->imaginary[i] = x->real[i] * y->imaginary[i] + x->imaginary[i] * y->real[i];
        x->real[i] = real;
    }
    lanes_settle(x);
}

void formula_log1p(Lanes *x) {
    EACH x->real[i] = log1p(x->real[i]);
    lanes_settle(x);
}

void formula_exp(Lanes *x) {
    if (among(x->dtype, FLOATS)) EACH x->real[i] = exp(x->real[i]);
    else EACH {
        union {
            double parts[2];
            double complex number;
        } z = {{x->real[i], x->imaginary[i]}};
        z.number = cexp(z.number);
        x->real[i] = z.parts[0];
        x->imaginary[i] = z.parts[1];
    }
    lanes_settle(x);
}

void formula_leaky_relu(Lanes *x) {
    const Lanes *slope = x + 1;
    EACH x->real[i] = x->real[i] > 0 ? x->real[i] : slope->real[i] * x->real[i];
    lanes_settle(x);
}
