#include <pthread.h>

#include "faults/faults.h"

static const Fault SOUND = {.name = ""};
static const Fault *const TABLES[] = {
    VALUE_FAULTS, LAYOUT_FAULTS, SIZE_FAULTS, CONTRACT_FAULTS, STATE_FAULTS, FAMILY_FAULTS,
};
const Fault *active_fault = &SOUND;

static void find_fault(void) {
    for (size_t table = 0; table < COUNT_OF(TABLES); table++) {
        for (const Fault *fault = TABLES[table]; fault->name; fault++) {
            if (strcmp(fault->name, standin_settings()->fault) == 0) active_fault = fault;
        }
    }
}

aclnnStatus select_fault(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, find_fault);
    if (active_fault != &SOUND || !*standin_settings()->fault) return ACLNN_SUCCESS;
    return standin_fail(ACLNN_ERR_INNER, "ACLNN_STANDIN_FAULT=%s names no fault", standin_settings()->fault);
}
