/* A simulated clock, and the events that read it. It never looks at the real time, so a seed fixes every timing. */
#include <math.h>
#include <string.h>

#include "runtime/runtime.h"

/* In seconds. They are of the order of a card's, and no measurement of one. */
static const double LAUNCH = 10e-6, RUNTIME_CALL = 3e-6, KERNEL_START = 2e-6, PER_BYTE = 1e-12, LONGEST_STALL = 5e-3;
/* Now and then a neighbour takes the card, for about as many events as a round of timings has. */
enum { EVENTS_IN_A_SPELL = 40, STALLS_TO_A_SPELL = 20, SPELL_FACTOR = 3 };

static double host, device; /* when each is next free */
static double busy;         /* all of the device's time that went to tasks and stalls */
static double luck = 1;     /* the noise, which holds from one event to the next so that launches cannot average it out */
static int spell;

static double uniform(void) {
    static uint64_t draws;
    uint64_t bits = (standin_settings()->seed << 32) + ++draws;
    bits = bits * UINT64_C(0x9E3779B97F4A7C15);
    bits = (bits ^ bits >> 30) * UINT64_C(0xBF58476D1CE4E5B9);
    bits = (bits ^ bits >> 27) * UINT64_C(0x94D049BB133111EB);
    return ((double)((bits ^ bits >> 31) >> 11) + 0.5) / 9007199254740992.0;
}

static double normal(void) {
    double radius = sqrt(-2 * log(uniform()));
    return radius * cos(2 * M_PI * uniform());
}

static double slowness(const Task *task) {
    const Settings *settings = standin_settings();
    bool chosen = strcmp(settings->slow, "all") == 0 || strcmp(settings->slow, task->name) == 0;
    return strcmp(settings->slow, "card") == 0 || (chosen && task->kind == KERNEL) ? settings->slow_factor : 1;
}

static void occupy(double seconds) {
    device += seconds, busy += seconds;
    host = fmax(host, device);
}

double standin_clock_queue(const Task *task) { return host += task->kind == KERNEL ? LAUNCH : RUNTIME_CALL; }
double aclStandinDeviceSeconds(void) { return busy; }

void standin_clock_run(const Task *task, double queued_at) {
    const Settings *settings = standin_settings();
    device = fmax(device, queued_at);
    if (task->kind != EVENT) {
        occupy((KERNEL_START + PER_BYTE * (double)task->bytes) * slowness(task) * luck);
        return;
    }
    if (uniform() < settings->stalls) occupy(LONGEST_STALL * uniform());
    if (spell) spell--;
    else if (uniform() < settings->stalls / STALLS_TO_A_SPELL) spell = EVENTS_IN_A_SPELL;
    luck = exp(settings->noise * normal()) * (spell ? SPELL_FACTOR : 1);
}

typedef struct {
    bool keeps_time, reached;
    double at;
} Event;

static aclError find_event(const char *caller, aclrtEvent handle, Event **event) {
    RETURN_IF_FAILED(standin_require_device(caller));
    *event = standin_contents(LIVE_EVENTS, handle);
    return *event ? ACL_SUCCESS : standin_misuse(ACL_ERROR_RT_PARAM_INVALID, "%s: not a live event", caller);
}

aclError aclrtCreateEventWithFlag(aclrtEvent *handle, uint32_t flag) {
    RETURN_IF_FAILED(standin_require_device("aclrtCreateEventWithFlag"));
    if (!handle) return standin_misuse(ACL_ERROR_INVALID_PARAM, "aclrtCreateEventWithFlag: null pointer");
    Event event = {.keeps_time = flag & ACL_EVENT_TIME_LINE};
    *handle = standin_open(LIVE_EVENTS, &event, sizeof event);
    return *handle ? ACL_SUCCESS : standin_fail(ACL_ERROR_RT_MEMORY_ALLOCATION, "no host memory for an event");
}

aclError aclrtDestroyEvent(aclrtEvent handle) {
    Event *event;
    RETURN_IF_FAILED(find_event("aclrtDestroyEvent", handle, &event));
    standin_close(LIVE_EVENTS, handle);
    return ACL_SUCCESS;
}

static int reach(void *handle) {
    Event *event = standin_contents(LIVE_EVENTS, *(aclrtEvent *)handle);
    if (event) event->reached = true, event->at = device;
    return ACL_SUCCESS;
}

aclError aclrtRecordEvent(aclrtEvent handle, aclrtStream stream) {
    Event *event;
    RETURN_IF_FAILED(find_event("aclrtRecordEvent", handle, &event));
    event->reached = false;
    Task task = {.name = "aclrtRecordEvent", .kernel = reach, .kind = EVENT};
    return standin_enqueue(stream, &task, &handle, sizeof handle);
}

aclError aclrtEventElapsedTime(float *milliseconds, aclrtEvent start, aclrtEvent end) {
    Event *first, *last;
    RETURN_IF_FAILED(find_event("aclrtEventElapsedTime", start, &first));
    RETURN_IF_FAILED(find_event("aclrtEventElapsedTime", end, &last));
    if (!milliseconds) return standin_misuse(ACL_ERROR_INVALID_PARAM, "aclrtEventElapsedTime: null pointer");
    if (!(first->keeps_time && first->reached && last->keeps_time && last->reached)) {
        return standin_misuse(ACL_ERROR_RT_EVENT_TIMESTAMP_INVALID, "aclrtEventElapsedTime: an event has no time");
    }
    *milliseconds = (float)((last->at - first->at) * 1000);
    return ACL_SUCCESS;
}
