/* Every input is copied into the workspace before any output is written, so the two may share memory. */
#include "faults/faults.h"

static aclDataType widest(aclDataType dtype) {
    if (among(dtype, INTEGRAL)) return dtype == ACL_UINT64 ? dtype : ACL_INT64;
    return among(dtype, FLOATS) ? ACL_DOUBLE : ACL_COMPLEX128;
}

aclnnStatus plan_staging(Operation *operation) {
    const Operator *operator = operation->operator;
    uint64_t size = operator->scratch_size ? operator->scratch_size(operation) : 0;
    for (int at = 0; operator->params[at].name; at++) {
        for (int64_t i = 0; holds_tensors(&operator->params[at]) && i < length(operation, at); i++) {
            Item *item = &items(operation, at)[i];
            RETURN_IF_FAILED(require(operation, size >> 62 == 0, ACLNN_ERR_INNER, "the workspace would be absurd"));
            item->staged_at = size;
            if (!item->skipped) size += (uint64_t)(size_of(&item->tensor) * dtype_size(widest(item->read_as)));
        }
    }
    operation->workspace_size = size;
    return ACLNN_SUCCESS;
}

void *staged(const Operation *operation, const Item *item) {
    return (void *)((uintptr_t)operation->workspace + item->staged_at); /* the workspace is null if it is empty */
}

void *staged_at(Operation *operation, int at) {
    return takes_part(operation, at) ? staged(operation, items(operation, at)) : NULL;
}

static void copy_through(const Tensor *from, aclDataType between, const Tensor *to) {
    Cursor reader, writer;
    Lanes lanes;
    cursor_start(&reader, from, 0);
    cursor_start(&writer, to, 0);
    for (int64_t left = size_of(from); left > 0; left -= LANES) {
        cursor_read(&reader, &lanes, left < LANES ? (int)left : LANES);
        lanes_convert(&lanes, between);
        lanes_convert(&lanes, to->dtype);
        cursor_write(&writer, &lanes);
    }
}

static void transfer(Operation *operation, bool outputs) {
    const Param *params = operation->operator->params;
    for (int at = 0; params[at].name; at++) {
        if (!holds_tensors(&params[at]) || (bool)(params[at].flags & OUTPUT) != outputs) continue;
        for (Item *item = items(operation, at), *end = item + length(operation, at); item < end; item++) {
            if (item->skipped) continue;
            Tensor *tensor = &item->tensor, *described = standin_contents(LIVE_TENSORS, item->handle);
            if (outputs && operation->operator->resizes && described) {
                set_dense_strides(tensor);
                tensor->storage = tensor->shape;
                *described = *tensor;
            }
            if (!size_of(tensor)) continue;
            Tensor copy = dense_tensor(staged(operation, item), widest(item->read_as), &tensor->shape);
            if (outputs) copy_through(&copy, tensor->dtype, tensor);
            else copy_through(tensor, item->read_as, &copy);
        }
    }
}

int run_staged(void *argument) {
    Operation *operation = argument;
    transfer(operation, false);
    if (active_fault->before_kernel) active_fault->before_kernel(operation);
    operation->operator->kernel(operation);
    if (active_fault->after_kernel) active_fault->after_kernel(operation);
    transfer(operation, true);
    return ACL_SUCCESS;
}
