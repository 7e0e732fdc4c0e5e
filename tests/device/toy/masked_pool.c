/* A pool in FLOAT and its gradient, with a mask of their own. TOY_WRONG makes the gradient misread it. */
#include <stdlib.h>

#include "toy.h"

static aclTensor image, pooled, mask;
static int64_t kernel[2], stride[2], padding[2];

static aclnnStatus plan(const aclTensor *x, const aclTensor *y, const aclTensor *places, const aclIntArray *k,
                        const aclIntArray *s, const aclIntArray *p, aclOpExecutor **e) {
    image = *x, pooled = *y, mask = *places, *e = (aclOpExecutor *)&image;
    if (!s->count) s = k;
    for (int i = 0; i < 2; i++) kernel[i] = k->items[i % k->count], stride[i] = s->items[i % s->count], padding[i] = p->items[i % p->count];
    return 0;
}

/* The element of the image under one tap of a window; NULL in the padding. */
static float *under(int64_t window, int64_t tap) {
    int64_t row = window / pooled.shape[3] % pooled.shape[2] * stride[0] - padding[0] + tap / kernel[1];
    int64_t column = window % pooled.shape[3] * stride[1] - padding[1] + tap % kernel[1];
    int64_t plane = window / pooled.shape[3] / pooled.shape[2];
    if (row < 0 || row >= image.shape[2] || column < 0 || column >= image.shape[3]) return NULL;
    return (float *)toy_element(&image, (plane * image.shape[2] + row) * image.shape[3] + column);
}

aclnnStatus aclnnMaxPool2dWithMaskGetWorkspaceSize(const aclTensor *self, const aclIntArray *k, const aclIntArray *s, const aclIntArray *p,
        const aclIntArray *d, bool ceil, aclTensor *out, aclTensor *places, uint64_t *size, aclOpExecutor **e) {
    return plan(self, out, places, k, s, p, e);
}

aclnnStatus aclnnMaxPool2dWithMask(void *workspace, uint64_t size, aclOpExecutor *executor, void *stream) {
    for (int64_t window = 0; window < toy_count(&pooled); window++) {
        float *best = NULL, *each;
        for (int64_t tap = 0; tap < kernel[0] * kernel[1]; tap++)
            if ((each = under(window, tap)) && (!best || *each > *best)) best = each, *toy_element(&mask, window) = tap;
        *(float *)toy_element(&pooled, window) = *best;
    }
    return 0;
}

aclnnStatus aclnnMaxPool2dWithMaskBackwardGetWorkspaceSize(const aclTensor *grad, const aclTensor *self, const aclTensor *places,
        const aclIntArray *k, const aclIntArray *s, const aclIntArray *p, const aclIntArray *d, bool ceil, aclTensor *out,
        uint64_t *size, aclOpExecutor **e) {
    return plan(out, grad, places, k, s, p, e);
}

aclnnStatus aclnnMaxPool2dWithMaskBackward(void *workspace, uint64_t size, aclOpExecutor *executor, void *stream) {
    for (int64_t i = 0; i < toy_count(&image); i++) *(float *)toy_element(&image, i) = 0;
    for (int64_t window = 0; window < toy_count(&pooled); window++) {
        float *target = under(window, *toy_element(&mask, getenv("TOY_WRONG") ? 0 : window));
        if (target) *target += *(float *)toy_element(&pooled, window);
    }
    return 0;
}
