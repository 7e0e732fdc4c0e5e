/* Loading, storing and converting elements, with no cast whose result depends on the host. */
#include "opapi/lanes.h"

#include <math.h>
#include <string.h>

#define EACH for (int i = 0, count_ = lanes->count; i < count_; i++)

typedef union {
    double value;
    uint64_t bits;
} Double;

/* A 16-bit format is fixed by its fraction bits: the exponent takes the rest of the 15. */
static inline uint16_t narrow(double value, int fraction_bits) {
    const int bias = (1 << (14 - fraction_bits)) - 1;
    const uint64_t infinity = (uint64_t)(2 * bias + 1) << fraction_bits, leading_one = UINT64_C(1) << 52;
    uint64_t bits = (Double){value}.bits, sign = bits >> 63 << 15;
    if (isnan(value)) return (uint16_t)(sign | infinity | 1u << (fraction_bits - 1));
    int exponent = (int)(bits >> 52 & 0x7FF) - 1023 + bias, dropped = 52 - fraction_bits;
    if (exponent < 1) {
        dropped += 1 - exponent;
        exponent = 1;
        if (dropped > 54) return (uint16_t)sign;
    }
    uint64_t significand = leading_one | (bits & (leading_one - 1));
    uint64_t rounded = (significand + (UINT64_C(1) << (dropped - 1)) - 1 + (significand >> dropped & 1)) >> dropped;
    uint64_t magnitude = ((uint64_t)(exponent - 1) << fraction_bits) + rounded; /* a carry raises the exponent */
    return (uint16_t)(sign | (magnitude < infinity ? magnitude : infinity));
}

static inline double widen(uint16_t bits, int fraction_bits) {
    const uint64_t bias = (1u << (14 - fraction_bits)) - 1;
    uint64_t exponent = (uint64_t)(bits & 0x7FFF) >> fraction_bits, fraction = bits & ((1u << fraction_bits) - 1);
    Double wide = {.bits = (exponent > 2 * bias ? 0x7FF : exponent + 1023 - bias) << 52 | fraction
                                                                                              << (52 - fraction_bits)};
    if (exponent == 0)
        wide.value = (double)fraction * (Double){.bits = (1024 - bias - (uint64_t)fraction_bits) << 52}.value;
    wide.bits |= (uint64_t)(bits >> 15) << 63;
    return wide.value;
}

enum { FLOAT16_FRACTION = 10, BF16_FRACTION = 7 };

uint16_t half_bits(double value, aclDataType dtype) {
    return narrow(value, dtype == ACL_BF16 ? BF16_FRACTION : FLOAT16_FRACTION);
}

double half_value(uint16_t bits, aclDataType dtype) {
    return widen(bits, dtype == ACL_BF16 ? BF16_FRACTION : FLOAT16_FRACTION);
}

static void load_parts(double *restrict parts, aclDataType dtype, const void *restrict elements, int count, int step) {
    const uint16_t *halves = elements;
    switch (dtype) {
    case ACL_FLOAT16: for (int i = 0; i < count; i++) parts[i] = widen(halves[i * step], FLOAT16_FRACTION); break;
    case ACL_BF16: for (int i = 0; i < count; i++) parts[i] = widen(halves[i * step], BF16_FRACTION); break;
    case ACL_FLOAT: for (int i = 0; i < count; i++) parts[i] = ((const float *)elements)[i * step]; break;
    default: for (int i = 0; i < count; i++) parts[i] = ((const double *)elements)[i * step];
    }
}

static void store_parts(const double *restrict parts, aclDataType dtype, void *restrict elements, int count, int step) {
    uint16_t *halves = elements;
    switch (dtype) {
    case ACL_FLOAT16: for (int i = 0; i < count; i++) halves[i * step] = narrow(parts[i], FLOAT16_FRACTION); break;
    case ACL_BF16: for (int i = 0; i < count; i++) halves[i * step] = narrow(parts[i], BF16_FRACTION); break;
    case ACL_FLOAT: for (int i = 0; i < count; i++) ((float *)elements)[i * step] = (float)parts[i]; break;
    default: for (int i = 0; i < count; i++) ((double *)elements)[i * step] = parts[i];
    }
}

void lanes_load(Lanes *restrict lanes, aclDataType dtype, const void *restrict elements, int count) {
    lanes->dtype = dtype;
    lanes->count = count;
    aclDataType part = part_dtype(dtype);
    switch (dtype) {
    case ACL_BOOL: EACH lanes->integer[i] = ((const uint8_t *)elements)[i] != 0; break;
    case ACL_INT8: EACH lanes->integer[i] = ((const int8_t *)elements)[i]; break;
    case ACL_UINT8: EACH lanes->integer[i] = ((const uint8_t *)elements)[i]; break;
    case ACL_INT16: EACH lanes->integer[i] = ((const int16_t *)elements)[i]; break;
    case ACL_UINT16: EACH lanes->integer[i] = ((const uint16_t *)elements)[i]; break;
    case ACL_INT32: EACH lanes->integer[i] = ((const int32_t *)elements)[i]; break;
    case ACL_UINT32: EACH lanes->integer[i] = ((const uint32_t *)elements)[i]; break;
    case ACL_INT64: case ACL_UINT64: memcpy(lanes->bits, elements, (size_t)count * 8); break;
    default:
        load_parts(lanes->real, part, elements, count, part == dtype ? 1 : 2);
        if (part != dtype) load_parts(lanes->imaginary, part, (const char *)elements + dtype_size(part), count, 2);
    }
}

void lanes_store(const Lanes *restrict lanes, void *restrict elements) {
    aclDataType part = part_dtype(lanes->dtype);
    switch (lanes->dtype) {
    case ACL_BOOL: case ACL_INT8: case ACL_UINT8: EACH ((uint8_t *)elements)[i] = (uint8_t)lanes->bits[i]; break;
    case ACL_INT16: case ACL_UINT16: EACH ((uint16_t *)elements)[i] = (uint16_t)lanes->bits[i]; break;
    case ACL_INT32: case ACL_UINT32: EACH ((uint32_t *)elements)[i] = (uint32_t)lanes->bits[i]; break;
    case ACL_INT64: case ACL_UINT64: memcpy(elements, lanes->bits, (size_t)lanes->count * 8); break;
    default:
        store_parts(lanes->real, part, elements, lanes->count, part == lanes->dtype ? 1 : 2);
        if (part != lanes->dtype) {
            store_parts(lanes->imaginary, part, (char *)elements + dtype_size(part), lanes->count, 2);
        }
    }
}

void lanes_repeat_first(Lanes *lanes, int count) {
    lanes->count = count;
    if (among(lanes->dtype, INTEGRAL)) EACH lanes->bits[i] = lanes->bits[0];
    else EACH lanes->real[i] = lanes->real[0];
    if (among(lanes->dtype, ANY_COMPLEX)) EACH lanes->imaginary[i] = lanes->imaginary[0];
}

void lanes_settle(Lanes *lanes) {
    if (lanes->dtype == ACL_BOOL) {
        EACH lanes->bits[i] = lanes->bits[i] != 0;
        return;
    }
    _Alignas(16) char elements[LANES * 16];
    lanes_store(lanes, elements);
    lanes_load(lanes, lanes->dtype, elements, lanes->count);
}

/* Bits that a double cannot hold are folded into one, so that the rounding that follows is the only one. */
static double sticky_double(uint64_t magnitude) {
    if (magnitude >> 53 && magnitude & 0x7FF) magnitude = (magnitude & ~UINT64_C(0x7FF)) | 0x800;
    return (double)magnitude;
}

static void integers_to_reals(Lanes *lanes, aclDataType part) {
    bool is_signed = lanes->dtype != ACL_UINT64;
    if (dtype_size(lanes->dtype) < 8) {
        EACH lanes->real[i] = (double)lanes->integer[i];
        return;
    }
    EACH {
        bool negative = is_signed && lanes->integer[i] < 0;
        uint64_t magnitude = negative ? 0 - lanes->bits[i] : lanes->bits[i];
        double value = part == ACL_DOUBLE ? (double)magnitude : sticky_double(magnitude);
        lanes->real[i] = negative ? -value : value;
    }
}

static int64_t truncated(double value) {
    return isnan(value) ? 0 : value >= 0x1p63 ? INT64_MAX : value <= -0x1p63 ? INT64_MIN : (int64_t)value;
}

void lanes_convert(Lanes *lanes, aclDataType dtype) {
    if (lanes->dtype == dtype) return;
    if (among(lanes->dtype, INTEGRAL)) {
        if (!among(dtype, INTEGRAL)) integers_to_reals(lanes, part_dtype(dtype));
    } else if (among(dtype, INTEGRAL)) {
        EACH lanes->integer[i] = dtype == ACL_BOOL ? lanes->real[i] != 0 : truncated(lanes->real[i]);
    }
    if (among(dtype, ANY_COMPLEX) && !among(lanes->dtype, ANY_COMPLEX)) EACH lanes->imaginary[i] = 0;
    lanes->dtype = dtype;
    lanes_settle(lanes);
}
