/* The executor cache: per thread, of fixed size, keyed by everything about a call except its addresses. */
#include <string.h>

#include "opapi/call.h"

enum { ENTRIES = 1024 };
static _Thread_local struct {
    uint64_t key;
    Plan plan;
} entries[ENTRIES];

uint64_t mix(uint64_t hash, uint64_t word) {
    hash = (hash ^ word) * UINT64_C(0x9E3779B97F4A7C15) + 1;
    hash = (hash ^ hash >> 32) * UINT64_C(0xD6E8FEB86659FD93);
    return hash ^ hash >> 29;
}

static uint64_t mix_axes(uint64_t hash, const int64_t *values, int rank) {
    for (int axis = 0; axis < rank; axis++) hash = mix(hash, (uint64_t)values[axis]);
    return mix(hash, (uint64_t)rank);
}

static uint64_t mix_tensor(uint64_t hash, const Tensor *tensor) {
    hash = mix(mix(mix(hash, (uint64_t)tensor->dtype), (uint64_t)tensor->format), (uint64_t)tensor->offset);
    hash = mix_axes(hash, tensor->shape.dims, tensor->shape.rank);
    hash = mix_axes(hash, tensor->strides, tensor->shape.rank);
    return mix_axes(hash, tensor->storage.dims, tensor->storage.rank);
}

uint64_t call_key(const Call *call) {
    uint64_t hash = mix_tensor(mix(0, (uintptr_t)call->page), &call->out);
    for (int i = 0; i < call->tensor_count; i++) hash = mix(mix_tensor(hash, &call->inputs[i]), aliases_out(call, i));
    for (int i = 0; i < call->scalar_count; i++) {
        uint64_t words[2];
        memcpy(words, call->scalars[i].bytes, sizeof words);
        hash = mix(mix(mix(hash, (uint64_t)call->scalars[i].dtype), words[0]), words[1]);
    }
    return hash ? hash : 1; /* 0 marks an unused entry */
}

bool cache_lookup(uint64_t key, Plan *plan) {
    if (entries[key % ENTRIES].key != key) return false;
    *plan = entries[key % ENTRIES].plan;
    standin_count(TOTAL_CACHE_HITS, 1);
    return true;
}

void cache_store(uint64_t key, const Plan *plan) {
    entries[key % ENTRIES].key = key;
    entries[key % ENTRIES].plan = *plan;
}
