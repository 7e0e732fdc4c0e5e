/* A run of elements widened for computing: integers to 64 bits, floating-point parts to double. */
#ifndef STANDIN_LANES_H
#define STANDIN_LANES_H

#include "opapi/dtypes.h"

enum { LANES = 512 };

typedef struct {
    aclDataType dtype; /* every lane holds a value of this dtype exactly */
    int count;
    union {
        int64_t integer[LANES];
        uint64_t bits[LANES]; /* the same integers, for arithmetic that wraps */
    };
    double real[LANES], imaginary[LANES];
} Lanes;

void lanes_load(Lanes *lanes, aclDataType dtype, const void *elements, int count);
void lanes_store(const Lanes *lanes, void *elements);
void lanes_repeat_first(Lanes *lanes, int count);
/* Wraps or rounds what arithmetic left in the lanes to their dtype. */
void lanes_settle(Lanes *lanes);
/* Rounds once. Out of range, a float becomes the nearest INT64 before it wraps, and NaN becomes 0. */
void lanes_convert(Lanes *lanes, aclDataType dtype);

uint16_t half_bits(double value, aclDataType dtype); /* FLOAT16 or BFLOAT16, to nearest, ties to even */
double half_value(uint16_t bits, aclDataType dtype);

#endif
