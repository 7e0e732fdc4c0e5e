/* Device memory is host memory with a register of who owns which bytes. */
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "runtime/runtime.h"

enum { HOST = -1, ALIGNMENT = 512, JUNK = 0xCD, MAPPED_FROM = 1 << 18, QUARANTINE = 16 };

typedef struct {
    Range range;
    uint64_t reserved; /* with the padding that kernels may touch */
    int device;
    bool freed; /* kept in quarantine, so that a stale pointer is not mistaken for the next allocation */
} Block;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static Block *blocks; /* sorted by address */
static size_t block_count, block_room;
static uintptr_t quarantine[QUARANTINE];
static size_t quarantine_next;
static uint64_t used[MAX_DEVICES];

/* The number of blocks that start at or below the address. */
static size_t position(uintptr_t address) {
    size_t low = 0, high = block_count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (blocks[middle].range.start <= address) low = middle + 1;
        else high = middle;
    }
    return low;
}

static bool find(uintptr_t address, Block *block) {
    pthread_mutex_lock(&lock);
    size_t after = position(address);
    bool found = after && address - blocks[after - 1].range.start < blocks[after - 1].reserved;
    if (found) *block = blocks[after - 1];
    pthread_mutex_unlock(&lock);
    return found;
}

static bool holds(const Block *block, Range range, bool padding_too) {
    uint64_t size = padding_too ? block->reserved : block->range.size, before = range.start - block->range.start;
    return before <= size && range.size <= size - before;
}

bool standin_on_device(Range range, bool padding_too) {
    Block block;
    if (!range.size) return true;
    return find(range.start, &block) && !block.freed && block.device == standin_device() &&
           holds(&block, range, padding_too);
}

/* Large blocks are mapped, so that pages nobody touches cost nothing. Small ones start out as junk. */
static void *obtain(uint64_t size) {
    void *memory;
    if (size < MAPPED_FROM) return posix_memalign(&memory, ALIGNMENT, size) ? NULL : memset(memory, JUNK, size);
    memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    return memory == MAP_FAILED ? NULL : memory;
}

static void give_back(uintptr_t start) {
    Block *block = &blocks[position(start) - 1];
    if (block->reserved < MAPPED_FROM) free((void *)start);
    else munmap((void *)start, block->reserved);
    memmove(block, block + 1, (size_t)(blocks + --block_count - block) * sizeof *block);
}

static bool make_room(void) {
    if (block_count < block_room) return true;
    Block *grown = realloc(blocks, (2 * block_room + 64) * sizeof *blocks);
    if (!grown) return false;
    blocks = grown;
    block_room = 2 * block_room + 64;
    return true;
}

static void account(const Block *block, int sign) {
    standin_count(block->device == HOST ? LIVE_HOST_ALLOCATIONS : LIVE_ALLOCATIONS, sign);
    if (block->device == HOST) return;
    standin_count(LIVE_BYTES, sign * (int64_t)block->reserved);
    used[block->device] += (uint64_t)(sign * (int64_t)block->reserved);
}

static aclError allocate(const char *caller, void **pointer, size_t size, bool on_host) {
    RETURN_IF_FAILED(standin_require_device(caller));
    if (!pointer || !size) return standin_misuse(ACL_ERROR_INVALID_PARAM, "%s: null pointer or size 0", caller);
    const Settings *settings = standin_settings();
    Block block = {.range.size = size, .reserved = size, .device = on_host ? HOST : standin_device()};
    if (!on_host) block.reserved = (size + 31) / 32 * 32 + (settings->product == ON_950 ? 0 : 32);

    pthread_mutex_lock(&lock);
    uint64_t room = on_host ? INT64_MAX : settings->memory - used[block.device];
    *pointer = size <= room && block.reserved <= room && make_room() ? obtain(block.reserved) : NULL;
    if (*pointer) {
        block.range.start = (uintptr_t)*pointer;
        size_t at = position(block.range.start);
        memmove(blocks + at + 1, blocks + at, (block_count++ - at) * sizeof block);
        blocks[at] = block;
        account(&block, 1);
    }
    pthread_mutex_unlock(&lock);
    return *pointer ? ACL_SUCCESS
                    : standin_fail(ACL_ERROR_RT_MEMORY_ALLOCATION, "%s: no room for %zu bytes", caller, size);
}

static aclError release(const char *caller, void *pointer, bool on_host) {
    RETURN_IF_FAILED(standin_require_device(caller));
    if (!pointer) return standin_misuse(ACL_ERROR_INVALID_PARAM, "%s: null pointer", caller);
    Block block;
    uintptr_t start = (uintptr_t)pointer;
    if (!find(start, &block) || block.freed || block.range.start != start || (block.device == HOST) != on_host) {
        return standin_misuse(ACL_ERROR_RT_PARAM_INVALID, "%s: %p is freed already or was never allocated", caller,
                              pointer);
    }
    const char *user = standin_pending_user(block.range, true);
    if (user) {
        return standin_misuse(ACL_ERROR_RT_PARAM_INVALID, "%s before synchronising: %s uses %p", caller, user, pointer);
    }

    if (block.reserved >= MAPPED_FROM) madvise(pointer, block.reserved, MADV_DONTNEED);
    pthread_mutex_lock(&lock);
    blocks[position(start) - 1].freed = true;
    account(&block, -1);
    uintptr_t *oldest = &quarantine[quarantine_next++ % QUARANTINE];
    if (*oldest) give_back(*oldest);
    *oldest = start;
    pthread_mutex_unlock(&lock);
    return ACL_SUCCESS;
}

aclError aclrtMalloc(void **pointer, size_t size, aclrtMemMallocPolicy policy) {
    (void)policy;
    return allocate("aclrtMalloc", pointer, size, false);
}

aclError aclrtMallocHost(void **pointer, size_t size) { return allocate("aclrtMallocHost", pointer, size, true); }
aclError aclrtFree(void *pointer) { return release("aclrtFree", pointer, false); }
aclError aclrtFreeHost(void *pointer) { return release("aclrtFreeHost", pointer, true); }

static aclError check_access(const char *caller, const void *pointer, size_t count, bool on_device, bool writing) {
    Range range = {(uintptr_t)pointer, count};
    Block block;
    const char *problem = NULL;
    if (!find(range.start, &block)) {
        if (on_device) problem = "are not device memory";
    } else if (block.freed) {
        problem = "were freed";
    } else if (block.device != (on_device ? standin_device() : HOST)) {
        problem = on_device ? "are not on this device" : "are not host memory";
    } else if (!holds(&block, range, false)) {
        problem = "run past the end of their allocation";
    }
    if (problem) {
        return standin_misuse(ACL_ERROR_RT_PARAM_INVALID, "%s: %zu bytes at %p %s", caller, count, pointer, problem);
    }
    const char *user = standin_pending_user(range, writing);
    if (user) {
        return standin_misuse(ACL_ERROR_RT_PARAM_INVALID, "%s before synchronising: %s uses %p", caller, user, pointer);
    }
    return ACL_SUCCESS;
}

static aclError check_count(const char *caller, const void *target, size_t target_size, size_t count) {
    RETURN_IF_FAILED(standin_require_device(caller));
    if (target && count && count <= target_size) return ACL_SUCCESS; /* releases differ on 0 bytes */
    return standin_misuse(ACL_ERROR_INVALID_PARAM, "%s: cannot put %zu bytes into %zu at %p", caller, count,
                          target_size, target);
}

aclError aclrtMemcpy(void *target, size_t target_size, const void *source, size_t count, aclrtMemcpyKind kind) {
    RETURN_IF_FAILED(check_count("aclrtMemcpy", target, target_size, count));
    if (!source || (unsigned)kind > ACL_MEMCPY_DEVICE_TO_DEVICE) {
        return standin_misuse(ACL_ERROR_INVALID_PARAM, "aclrtMemcpy: null source or unknown kind %d", (int)kind);
    }
    bool to_device = kind == ACL_MEMCPY_HOST_TO_DEVICE || kind == ACL_MEMCPY_DEVICE_TO_DEVICE;
    bool from_device = kind == ACL_MEMCPY_DEVICE_TO_HOST || kind == ACL_MEMCPY_DEVICE_TO_DEVICE;
    RETURN_IF_FAILED(check_access("aclrtMemcpy", target, count, to_device, true));
    RETURN_IF_FAILED(check_access("aclrtMemcpy", source, count, from_device, false));
    memmove(target, source, count);
    return ACL_SUCCESS;
}

typedef struct {
    Range target, source;
} Copy;

static int run_copy(void *argument) {
    const Copy *copy = argument;
    memmove((void *)copy->target.start, (void *)copy->source.start, copy->source.size);
    return ACL_SUCCESS;
}

static bool copy_touches(void *argument, Range range, bool readers_too) {
    const Copy *copy = argument;
    return ranges_overlap(range, copy->target) || (readers_too && ranges_overlap(range, copy->source));
}

aclError aclrtMemcpyAsync(void *target, size_t target_size, const void *source, size_t count, aclrtMemcpyKind kind,
                          aclrtStream stream) {
    RETURN_IF_FAILED(check_count("aclrtMemcpyAsync", target, target_size, count));
    Copy copy = {{(uintptr_t)target, count}, {(uintptr_t)source, count}};
    if (kind != ACL_MEMCPY_DEVICE_TO_DEVICE || !standin_on_device(copy.target, false) ||
        !standin_on_device(copy.source, false)) {
        return standin_misuse(ACL_ERROR_RT_PARAM_INVALID, "aclrtMemcpyAsync: only within this device's memory");
    }
    Task task = {"aclrtMemcpyAsync", run_copy, copy_touches, 2 * count, COPY};
    return standin_enqueue(stream, &task, &copy, sizeof copy);
}

aclError aclrtMemset(void *target, size_t target_size, int32_t value, size_t count) {
    Block block;
    RETURN_IF_FAILED(check_count("aclrtMemset", target, target_size, count));
    bool pinned = find((uintptr_t)target, &block) && block.device == HOST;
    RETURN_IF_FAILED(check_access("aclrtMemset", target, count, !pinned, true));
    memset(target, value, count);
    return ACL_SUCCESS;
}

aclError aclrtGetMemInfo(aclrtMemAttr attribute, size_t *free_bytes, size_t *total_bytes) {
    (void)attribute;
    RETURN_IF_FAILED(standin_require_device("aclrtGetMemInfo"));
    if (!free_bytes || !total_bytes) return standin_misuse(ACL_ERROR_INVALID_PARAM, "aclrtGetMemInfo: null pointer");
    pthread_mutex_lock(&lock);
    *total_bytes = standin_settings()->memory;
    *free_bytes = *total_bytes - used[standin_device()];
    pthread_mutex_unlock(&lock);
    return ACL_SUCCESS;
}
