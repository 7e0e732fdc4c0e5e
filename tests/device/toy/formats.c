/* Operators on packed tensors, written from their pages with plain loops. TOY_WRONG makes each misplace its elements. */
#include <stdlib.h>
#include <string.h>

#include "toy.h"

enum { FRACTAL_NZ = 29, INT32 = 3, INT4 = 29, FLOAT4_E2M1 = 40, FLOAT4_E1M2 = 41 };
static aclTensor a, b, c;

static bool is_narrow(const aclTensor *t) { return t->dtype == INT4 || t->dtype == FLOAT4_E2M1 || t->dtype == FLOAT4_E1M2; }

static int width(const aclTensor *t) { return t->dtype >= 34 ? 1 : toy_width(t->dtype); }

static int64_t place(const aclTensor *t, int64_t index) {
    int64_t rows = t->shape[t->rank - 2], columns = t->shape[t->rank - 1];
    int64_t matrix = index / columns / rows, row = index / columns % rows, column = index % columns;
    if (t->format != FRACTAL_NZ || getenv("TOY_WRONG")) return index;
    const int64_t *tiles = t->storage + t->storage_rank - 4;
    if (t->strides[t->rank - 1] != 1) column = row, row = index % columns;
    return (((matrix * tiles[0] + column / tiles[3]) * tiles[1] + row / 16) * 16 + row % 16) * tiles[3] + column % tiles[3];
}

static uint32_t get(const aclTensor *t, int64_t index) {
    int64_t at = place(t, index);
    uint32_t bits = 0;
    if (is_narrow(t)) return t->data[at / 2] >> at % 2 * 4 & 15;
    memcpy(&bits, t->data + at * width(t), width(t));
    return bits;
}

static void put(const aclTensor *t, int64_t index, uint32_t bits) {
    int64_t at = place(t, index);
    if (is_narrow(t)) t->data[at / 2] = (t->data[at / 2] & 0xF0 >> at % 2 * 4) | (bits & 15) << at % 2 * 4;
    else memcpy(t->data + at * width(t), &bits, width(t));
}

aclnnStatus aclnnNpuFormatCastGetWorkspaceSize(const aclTensor *source, aclTensor *target, uint64_t *size, aclOpExecutor **e) {
    a = *source, b = *target, *e = (aclOpExecutor *)&a;
    return 0;
}

aclnnStatus aclnnNpuFormatCast(void *workspace, uint64_t size, aclOpExecutor *executor, void *stream) {
    for (int64_t i = 0; i < toy_count(&a); i++) put(&b, i, get(&a, i));
    return 0;
}

aclnnStatus aclnnTransMatmulWeightGetWorkspaceSize(aclTensor *weight, uint64_t *size, aclOpExecutor **e) {
    if (weight->format == FRACTAL_NZ || getenv("TOY_REFUSING")) return 161002;
    int64_t columns = 32 / width(weight), *last = weight->shape + weight->rank - 1;
    int64_t tiles[] = {(last[0] + columns - 1) / columns, (last[-1] + 15) / 16, 16, columns};
    a = *weight;
    memcpy(weight->storage, tiles, sizeof tiles);
    weight->storage_rank = 4, weight->format = FRACTAL_NZ;
    b = *weight, *size = toy_count(weight) * width(weight), *e = (aclOpExecutor *)&a;
    return 0;
}

aclnnStatus aclnnTransMatmulWeight(void *workspace, uint64_t size, aclOpExecutor *executor, void *stream) {
    a.data = memcpy(workspace, a.data, size);
    for (int64_t i = 0; i < toy_count(&a); i++) put(&b, i, get(&a, getenv("TOY_WRONG") ? 0 : i));
    return 0;
}

/* In BFLOAT16 alone. */
aclnnStatus aclnnMatmulWeightNzGetWorkspaceSize(const aclTensor *self, const aclTensor *weight, aclTensor *out, int8_t mode,
                                                uint64_t *size, aclOpExecutor **e) {
    a = *self, b = *weight, c = *out, *e = (aclOpExecutor *)&a;
    return weight->format == FRACTAL_NZ ? 0 : 161002;
}

aclnnStatus aclnnMatmulWeightNz(void *workspace, uint64_t size, aclOpExecutor *executor, void *stream) {
    for (int64_t i = 0, inner = a.shape[1], columns = c.shape[1]; i < toy_count(&c); i++) {
        union { float value; uint32_t bits; } sum = {0}, left, right;
        for (int64_t k = 0; k < inner; k++) {
            left.bits = get(&a, i / columns * inner + k) << 16, right.bits = get(&b, k * columns + i % columns) << 16;
            sum.value += left.value * right.value;
        }
        put(&c, i, (sum.bits + 0x7FFF + (sum.bits >> 16 & 1)) >> 16);
    }
    return 0;
}

/* For INT32 alone. As the vendor's, it works in the first phase and sets no executor. */
aclnnStatus aclnnConvertWeightToINT4PackGetWorkspaceSize(const aclTensor *weight, aclTensor *out, uint64_t *size, aclOpExecutor **e) {
    b = *out;
    if (b.dtype == INT32) b.dtype = INT4, b.shape[b.rank - 1] *= 8, b.storage[b.storage_rank - 1] *= 8;
    for (int64_t i = 0; i < toy_count(weight); i++) put(&b, i ^ !!getenv("TOY_WRONG"), get(weight, i));
    return 0;
}

aclnnStatus aclnnConvertWeightToINT4Pack(void *workspace, uint64_t size, aclOpExecutor *executor, void *stream) { return 0; }
