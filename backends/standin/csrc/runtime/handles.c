/* Handles and the counters of what is alive. */
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/runtime.h"

_Static_assert(sizeof(void *) == 8, "the stand-in needs a 64-bit host, as CANN does");

static const char *const COUNTER_NAMES[COUNTERS] = {
    "tensors", "scalars", "int_arrays", "float_arrays", "bool_arrays", "tensor_lists", "scalar_lists", "executors",
    "streams", "events", "contexts", "allocations", "host_allocations", "bytes", "launches", "cache_hits", "misuses",
};
static _Atomic int64_t counters[COUNTERS];

void standin_count(Counter counter, int64_t change) { counters[counter] += change; }

int64_t aclStandinCounter(const char *name) {
    for (int i = 0; name && i < COUNTERS; i++) {
        if (strcmp(name, COUNTER_NAMES[i]) == 0) return counters[i];
    }
    return -1;
}

aclError standin_report_leaks(void) {
    char text[480] = "";
    for (int i = 0; i <= LIVE_BYTES; i++) {
        size_t used = strlen(text);
        if (counters[i]) {
            snprintf(text + used, sizeof text - used, " %s=%lld", COUNTER_NAMES[i], (long long)counters[i]);
        }
    }
    if (!*text) return ACL_SUCCESS;
    fprintf(stderr, "stand-in: leaked at aclFinalize:%s\n", text);
    return standin_misuse(ACL_ERROR_INTERNAL_ERROR, "leaked at aclFinalize:%s", text);
}

/* A handle holds its kind, a serial number and a slot. It never fits in 32 bits, so a truncated one is caught. */
enum { SLOT_BITS = 24, SERIAL_BITS = 32, SLOT_LIMIT = 1 << SLOT_BITS };
typedef struct {
    uintptr_t handle; /* 0 while free */
    void *contents;
    uint32_t next_free;
} Slot;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static Slot *slots;
static uint32_t slot_count, first_free, serial;

static bool grow(void) {
    uint32_t count = slot_count ? 2 * slot_count : 64;
    Slot *grown = count <= SLOT_LIMIT ? realloc(slots, count * sizeof *slots) : NULL;
    if (!grown) return false;
    for (uint32_t i = slot_count; i < count; i++) grown[i] = (Slot){.next_free = i + 1};
    slots = grown;
    slot_count = count;
    return true;
}

void *standin_open(Counter kind, const void *contents, size_t size) {
    uintptr_t handle = 0;
    void *copy = malloc(size);
    pthread_mutex_lock(&lock);
    if (copy && (first_free < slot_count || grow())) {
        Slot *slot = &slots[first_free];
        handle = (uintptr_t)(kind + 1) << (SLOT_BITS + SERIAL_BITS) | (uintptr_t)serial++ << SLOT_BITS | first_free;
        first_free = slot->next_free;
        *slot = (Slot){.handle = handle, .contents = memcpy(copy, contents, size)};
        counters[kind]++;
    } else {
        free(copy);
    }
    pthread_mutex_unlock(&lock);
    return (void *)handle;
}

static Slot *find(Counter kind, const void *handle) {
    uintptr_t value = (uintptr_t)handle, index = value % SLOT_LIMIT;
    bool right_kind = value >> (SLOT_BITS + SERIAL_BITS) == (uintptr_t)kind + 1;
    return right_kind && index < slot_count && slots[index].handle == value ? &slots[index] : NULL;
}

void *standin_contents(Counter kind, const void *handle) {
    pthread_mutex_lock(&lock);
    Slot *slot = find(kind, handle);
    void *contents = slot ? slot->contents : NULL;
    pthread_mutex_unlock(&lock);
    return contents;
}

bool standin_close(Counter kind, const void *handle) {
    pthread_mutex_lock(&lock);
    Slot *slot = find(kind, handle);
    if (slot) {
        free(slot->contents);
        *slot = (Slot){.next_free = first_free};
        first_free = (uint32_t)(slot - slots);
        counters[kind]--;
    }
    pthread_mutex_unlock(&lock);
    return slot != NULL;
}
