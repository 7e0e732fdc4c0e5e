/* Streams. A launch only queues its kernel; synchronising runs it. */
#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "runtime/runtime.h"

enum { FOREVER = -1, MOST_TIMED_BYTES = 1 << 16 };

typedef struct Queued {
    struct Queued *next;
    aclrtStream stream;
    int device;
    int stuck; /* KERNEL_STALLS or KERNEL_BLOCKS_HOST once the kernel has hung */
    double queued_at;
    Task task;
    max_align_t argument[];
} Queued;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static Queued *queue; /* the tasks of all streams, oldest first */

static aclError check_stream(const char *caller, aclrtStream stream) {
    RETURN_IF_FAILED(standin_require_device(caller));
    if (!stream) return ACL_SUCCESS; /* the default stream */
    const int *device = standin_contents(LIVE_STREAMS, stream);
    if (device && *device == standin_device()) return ACL_SUCCESS;
    return standin_misuse(ACL_ERROR_RT_STREAM_CONTEXT, "%s: %p is not a live stream of this device", caller, stream);
}

aclError standin_enqueue(aclrtStream stream, const Task *task, const void *argument, size_t argument_size) {
    RETURN_IF_FAILED(check_stream(task->name, stream));
    Queued *queued = malloc(sizeof *queued + argument_size), **end = &queue;
    if (!queued) return standin_fail(ACL_ERROR_RT_MEMORY_ALLOCATION, "%s: out of host memory", task->name);
    *queued = (Queued){.stream = stream, .device = standin_device(), .task = *task};
    memcpy(queued->argument, argument, argument_size);
    pthread_mutex_lock(&lock);
    queued->queued_at = standin_clock_queue(task);
    while (*end) end = &(*end)->next;
    *end = queued;
    pthread_mutex_unlock(&lock);
    standin_count(TOTAL_LAUNCHES, task->kind == KERNEL);
    return ACL_SUCCESS;
}

const char *standin_pending_user(Range range, bool readers_too) {
    const char *user = NULL;
    pthread_mutex_lock(&lock);
    for (Queued *queued = queue; queued && !user; queued = queued->next) {
        const Task *task = &queued->task;
        if (task->touches && task->touches(queued->argument, range, readers_too)) user = task->name;
    }
    pthread_mutex_unlock(&lock);
    return user;
}

static Queued *oldest(int device, aclrtStream stream, bool any_stream) {
    pthread_mutex_lock(&lock);
    Queued *queued = queue;
    while (queued && (queued->device != device || (!any_stream && queued->stream != stream))) queued = queued->next;
    pthread_mutex_unlock(&lock);
    return queued;
}

static void discard(Queued *queued) {
    pthread_mutex_lock(&lock);
    Queued **link = &queue;
    while (*link != queued) link = &(*link)->next;
    *link = queued->next;
    pthread_mutex_unlock(&lock);
    free(queued);
}

static aclError wait_in_vain(const Queued *queued, int32_t milliseconds) {
    while (milliseconds == FOREVER || queued->stuck == KERNEL_BLOCKS_HOST) pause();
    struct timespec rest = {milliseconds / 1000, milliseconds % 1000 * 1000000L};
    while (nanosleep(&rest, &rest) != 0 && errno == EINTR) continue;
    return standin_fail(ACL_ERROR_RT_STREAM_SYNC_TIMEOUT, "%s is still running after %d ms", queued->task.name,
                        milliseconds);
}

/* Moves the clock. A large task that an event waits for does no more, or timing would take a CPU hours. */
static bool is_only_clocked(const Queued *queued) {
    bool timed = false;
    pthread_mutex_lock(&lock);
    standin_clock_run(&queued->task, queued->queued_at);
    for (const Queued *later = queued->next; later; later = later->next) {
        timed |= later->task.kind == EVENT && later->stream == queued->stream;
    }
    pthread_mutex_unlock(&lock);
    return timed && queued->task.bytes > MOST_TIMED_BYTES;
}

static int run(Queued *queued) {
    if (queued->task.kind != KERNEL || standin_launch_survives()) {
        return is_only_clocked(queued) ? ACL_SUCCESS : queued->task.kernel(queued->argument);
    }
    return standin_fail(ACL_ERROR_RT_LOST_HEARTBEAT, "%s: device %d is lost", queued->task.name, queued->device);
}

/* Later tasks still run after one has failed, as in CANN's default failure mode. */
static aclError drain(int device, aclrtStream stream, bool any_stream, int32_t milliseconds) {
    aclError first_failure = ACL_SUCCESS;
    for (Queued *queued; (queued = oldest(device, stream, any_stream));) {
        int status = queued->stuck ? queued->stuck : run(queued);
        if (status < 0) {
            queued->stuck = status;
            return wait_in_vain(queued, milliseconds);
        }
        if (!first_failure) first_failure = status;
        discard(queued);
    }
    return first_failure;
}

aclError standin_drain_device(int device) { return drain(device, NULL, true, FOREVER); }

aclError aclrtSynchronizeStreamWithTimeout(aclrtStream stream, int32_t milliseconds) {
    RETURN_IF_FAILED(check_stream("aclrtSynchronizeStream", stream));
    if (milliseconds <= 0 && milliseconds != FOREVER) {
        return standin_misuse(ACL_ERROR_RT_PARAM_INVALID, "a timeout is -1 or positive, not %d", milliseconds);
    }
    return drain(standin_device(), stream, false, milliseconds);
}

aclError aclrtSynchronizeStream(aclrtStream stream) { return aclrtSynchronizeStreamWithTimeout(stream, FOREVER); }

aclError aclrtCreateStream(aclrtStream *stream) {
    RETURN_IF_FAILED(standin_require_device("aclrtCreateStream"));
    if (!stream) return standin_misuse(ACL_ERROR_INVALID_PARAM, "aclrtCreateStream: null pointer");
    int device = standin_device();
    *stream = standin_open(LIVE_STREAMS, &device, sizeof device);
    return *stream ? ACL_SUCCESS
                   : standin_fail(ACL_ERROR_RT_MEMORY_ALLOCATION, "aclrtCreateStream: out of host memory");
}

static aclError destroy(aclrtStream stream, bool wait) {
    RETURN_IF_FAILED(check_stream("aclrtDestroyStream", stream));
    if (!stream) return standin_misuse(ACL_ERROR_INVALID_PARAM, "the default stream cannot be destroyed");
    aclError status = wait ? drain(standin_device(), stream, false, FOREVER) : ACL_SUCCESS;
    for (Queued *queued; (queued = oldest(standin_device(), stream, false));) discard(queued);
    standin_close(LIVE_STREAMS, stream);
    return status;
}

aclError aclrtDestroyStream(aclrtStream stream) { return destroy(stream, true); }
aclError aclrtDestroyStreamForce(aclrtStream stream) { return destroy(stream, false); }
