/* Initialisation, devices and contexts. */
#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "runtime/runtime.h"

static enum { FRESH, INITIALISED, FINALISED, FORKED, POISONED } state;
static _Atomic int references[MAX_DEVICES];
static _Thread_local int current = -1;
static _Atomic uint64_t *dying_device_launches; /* shared by every process through a mapped file */

static void mark_forked(void) { state = FORKED; }
void standin_poison(void) { state = POISONED; }
int standin_device(void) { return current; }

static aclError require_initialised(const char *caller) {
    if (state == INITIALISED) return ACL_SUCCESS;
    if (state == POISONED) {
        return standin_fail(ACL_ERROR_RT_DRV_INTERNAL_ERROR, "%s: the driver does not answer", caller);
    }
    return standin_misuse(ACL_ERROR_UNINITIALIZE, "%s called %s", caller,
                          state == FORKED ? "in a forked child" : "outside aclInit and aclFinalize");
}

static bool is_dead(int device) {
    const Settings *settings = standin_settings();
    return settings->dead[device] ||
           (device == settings->dying_device && *dying_device_launches > settings->dying_after);
}

bool standin_launch_survives(void) {
    if (current == standin_settings()->dying_device) ++*dying_device_launches;
    return !is_dead(current);
}

aclError standin_require_device(const char *caller) {
    RETURN_IF_FAILED(require_initialised(caller));
    if (current < 0) return standin_misuse(ACL_ERROR_RT_CONTEXT_NULL, "%s called on a thread with no device", caller);
    if (is_dead(current)) return standin_fail(ACL_ERROR_RT_LOST_HEARTBEAT, "%s: device %d is lost", caller, current);
    return ACL_SUCCESS;
}

static bool map_launch_file(const char *path) {
    int file = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (file < 0) return false;
    void *mapped = MAP_FAILED;
    off_t size = lseek(file, 0, SEEK_END), wanted = sizeof *dying_device_launches;
    if (size == wanted || (size == 0 && ftruncate(file, wanted) == 0)) {
        mapped = mmap(NULL, (size_t)wanted, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    }
    close(file);
    if (mapped != MAP_FAILED) dying_device_launches = mapped;
    return mapped != MAP_FAILED;
}

aclError aclInit(const char *config_path) {
    (void)config_path;
    const Settings *settings = standin_settings();
    if (state == INITIALISED) return standin_fail(ACL_ERROR_REPEAT_INITIALIZE, "aclInit was already called");
    if (state > FINALISED) return require_initialised("aclInit");
    if (*settings->problem) return standin_fail(ACL_ERROR_INVALID_PARAM, "%s", settings->problem);
    if (state == FRESH) {
        if (settings->dying_device >= 0 && !map_launch_file(settings->launch_file)) {
            return standin_fail(ACL_ERROR_INVALID_PARAM, "cannot count launches in %s", settings->launch_file);
        }
        pthread_atfork(NULL, NULL, mark_forked);
    }
    state = INITIALISED;
    return ACL_SUCCESS;
}

aclError aclFinalize(void) {
    if (state == FINALISED) return standin_fail(ACL_ERROR_REPEAT_FINALIZE, "aclFinalize was already called");
    RETURN_IF_FAILED(require_initialised("aclFinalize"));
    state = FINALISED;
    current = -1;
    return standin_report_leaks();
}

const char *aclrtGetSocName(void) {
    return standin_settings()->visible_count ? standin_settings()->soc_name : NULL;
}

aclError aclrtGetVersion(int32_t *major, int32_t *minor, int32_t *patch) {
    if (!major || !minor || !patch) return standin_misuse(ACL_ERROR_INVALID_PARAM, "aclrtGetVersion: null pointer");
    *major = 1, *minor = 17, *patch = 0;
    return ACL_SUCCESS;
}

aclError aclsysGetVersionStr(char *package, char *version) {
    if (!package || !version) return standin_misuse(ACL_ERROR_INVALID_PARAM, "aclsysGetVersionStr: null pointer");
    if (strcmp(package, "runtime") != 0) return standin_fail(ACL_ERROR_INVALID_PARAM, "no package %.60s", package);
    strcpy(version, STANDIN_RELEASE);
    return ACL_SUCCESS;
}

aclError aclrtGetDeviceCount(uint32_t *count) {
    if (!count) return standin_misuse(ACL_ERROR_INVALID_PARAM, "aclrtGetDeviceCount: null pointer");
    *count = (uint32_t)standin_settings()->visible_count;
    return *count ? ACL_SUCCESS : standin_fail(ACL_ERROR_RT_NO_DEVICE, "no device is visible");
}

static aclError find_device(const char *caller, int32_t id, int *device) {
    const Settings *settings = standin_settings();
    RETURN_IF_FAILED(require_initialised(caller));
    if (id < 0 || id >= settings->visible_count) {
        return standin_fail(ACL_ERROR_RT_INVALID_DEVICEID, "%s: no device %d among the %d visible", caller, id,
                            settings->visible_count);
    }
    *device = settings->visible[id];
    if (is_dead(*device)) {
        return standin_fail(ACL_ERROR_RT_DEV_SETUP_ERROR, "%s: device %d does not start", caller, *device);
    }
    return ACL_SUCCESS;
}

aclError aclrtSetDevice(int32_t id) {
    int device;
    RETURN_IF_FAILED(find_device("aclrtSetDevice", id, &device));
    references[device]++;
    current = device;
    return ACL_SUCCESS;
}

aclError aclrtResetDevice(int32_t id) {
    int device;
    RETURN_IF_FAILED(find_device("aclrtResetDevice", id, &device));
    if (!references[device]) {
        return standin_misuse(ACL_ERROR_RT_CONTEXT_NULL, "aclrtResetDevice: device %d is not set", id);
    }
    aclError status = standin_drain_device(device);
    if (--references[device] == 0 && current == device) current = -1;
    return status;
}

aclError aclrtGetDeviceSatMode(aclrtFloatOverflowMode *mode) {
    RETURN_IF_FAILED(standin_require_device("aclrtGetDeviceSatMode"));
    if (!mode) return standin_misuse(ACL_ERROR_INVALID_PARAM, "aclrtGetDeviceSatMode: null pointer");
    *mode = standin_settings()->product & ON_OLD ? ACL_RT_OVERFLOW_MODE_SATURATION : ACL_RT_OVERFLOW_MODE_INFNAN;
    return ACL_SUCCESS;
}

aclError aclrtCreateContext(aclrtContext *context, int32_t id) {
    int device;
    if (!context) return standin_misuse(ACL_ERROR_INVALID_PARAM, "aclrtCreateContext: null pointer");
    RETURN_IF_FAILED(find_device("aclrtCreateContext", id, &device));
    *context = standin_open(LIVE_CONTEXTS, &device, sizeof device);
    if (!*context) return standin_fail(ACL_ERROR_RT_MEMORY_ALLOCATION, "aclrtCreateContext: out of host memory");
    references[device]++;
    current = device;
    return ACL_SUCCESS;
}

aclError aclrtSetCurrentContext(aclrtContext context) {
    RETURN_IF_FAILED(require_initialised("aclrtSetCurrentContext"));
    const int *device = standin_contents(LIVE_CONTEXTS, context);
    if (!device) return standin_misuse(ACL_ERROR_RT_CONTEXT_NULL, "aclrtSetCurrentContext: not a live context");
    current = *device;
    return ACL_SUCCESS;
}

aclError aclrtDestroyContext(aclrtContext context) {
    const int *device = standin_contents(LIVE_CONTEXTS, context);
    if (!device) return standin_misuse(ACL_ERROR_RT_CONTEXT_NULL, "aclrtDestroyContext: not a live context");
    if (--references[*device] == 0 && current == *device) current = -1;
    standin_close(LIVE_CONTEXTS, context);
    return ACL_SUCCESS;
}

/* Every kernel here is deterministic, so the options are only checked. */
aclError aclrtSetSysParamOpt(aclSysParamOpt option, int64_t value) {
    if ((unsigned)option <= ACL_OPT_STRONG_CONSISTENCY && (value == 0 || value == 1)) return ACL_SUCCESS;
    return standin_misuse(ACL_ERROR_INVALID_PARAM, "no option %d with value %lld", (int)option, (long long)value);
}

aclError aclrtCtxSetSysParamOpt(aclSysParamOpt option, int64_t value) {
    RETURN_IF_FAILED(standin_require_device("aclrtCtxSetSysParamOpt"));
    return aclrtSetSysParamOpt(option, value);
}

aclError aclrtSetOpExecuteTimeOut(uint32_t seconds) {
    (void)seconds;
    return require_initialised("aclrtSetOpExecuteTimeOut");
}
