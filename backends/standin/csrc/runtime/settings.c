/* Reads the switches. A malformed one makes aclInit fail, so that a typo never yields the sound library. */
#include <ctype.h>
#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/runtime.h"

static const struct {
    const char *name, *soc_name;
    Product product;
} PRODUCTS[] = {
    {"910", "Ascend910B", ON_910}, /* the first-generation chip whose name looks like an A2's */
    {"310p", "Ascend310P3", ON_310P}, {"310b", "Ascend310B4", ON_310B},    {"a2", "Ascend910B2", ON_A2},
    {"a3", "Ascend910_9391", ON_A3},  {"950", "Ascend950PR_9599", ON_950},
};

static const struct {
    const char *name;
    Pages pages;
} PAGES[] = {{"baseline", PAGES_BASELINE}, {"8.5.0", PAGES_850}, {"9.0.0", PAGES_900}, {"9.1.0", PAGES_910}};

static Settings settings;

static const char *value_of(const char *name, const char *fallback) {
    const char *value = getenv(name);
    return value && *value ? value : fallback;
}

static void reject(const char *name, const char *wanted) {
    snprintf(settings.problem, sizeof settings.problem, "%s=%.60s is not %s", name, value_of(name, ""), wanted);
}

/* Returns how many numbers the text holds, or -1 if it is no list of numbers below `limit`. */
static int parse_numbers(const char *text, char separator, uint64_t limit, uint64_t *numbers, int room) {
    int count = 0;
    while (*text) {
        char *end;
        if (count == room || !isdigit((unsigned char)*text)) return -1;
        errno = 0;
        numbers[count] = strtoull(text, &end, 10);
        if (errno || numbers[count++] >= limit || (*end && *end != separator)) return -1;
        text = *end ? end + 1 : end;
    }
    return count;
}

static uint64_t read_number(const char *name, const char *fallback, uint64_t limit, const char *wanted) {
    uint64_t number;
    if (parse_numbers(value_of(name, fallback), ',', limit, &number, 1) == 1) return number;
    reject(name, wanted);
    return 0;
}

static void read_identity(void) {
    for (size_t i = 0; i < COUNT_OF(PRODUCTS); i++) {
        if (strcmp(PRODUCTS[i].name, value_of("ACLNN_STANDIN_PRODUCT", "a2")) != 0) continue;
        settings.product = PRODUCTS[i].product;
        settings.soc_name = PRODUCTS[i].soc_name;
    }
    if (!settings.product) reject("ACLNN_STANDIN_PRODUCT", "one of 910, 310p, 310b, a2, a3, 950");
    for (size_t i = 0; i < COUNT_OF(PAGES); i++) {
        if (strcmp(PAGES[i].name, value_of("ACLNN_STANDIN_PAGES", "baseline")) == 0) settings.pages = PAGES[i].pages;
    }
    if (!settings.pages) reject("ACLNN_STANDIN_PAGES", "one of baseline, 8.5.0, 9.0.0, 9.1.0");
    snprintf(settings.fault, sizeof settings.fault, "%s", value_of("ACLNN_STANDIN_FAULT", ""));
}

/* The list must ascend. One that is malformed hides every device; an id that does not exist ends it. */
static void read_visible_devices(void) {
    const char *text = getenv("ASCEND_RT_VISIBLE_DEVICES");
    uint64_t ids[MAX_DEVICES];
    int count = settings.devices;
    for (int i = 0; i < count; i++) ids[i] = (uint64_t)i;
    if (text) count = parse_numbers(text, ',', UINT32_MAX, ids, MAX_DEVICES);
    for (int i = 1; i < count; i++) {
        if (ids[i] <= ids[i - 1]) return;
    }
    for (int i = 0; i < count && ids[i] < (uint64_t)settings.devices; i++) {
        settings.visible[settings.visible_count++] = (int)ids[i];
    }
}

static void read_deaths(void) {
    uint64_t numbers[MAX_DEVICES], devices = (uint64_t)settings.devices;
    int count = parse_numbers(value_of("ACLNN_STANDIN_DEAD_DEVICES", ""), ',', devices, numbers, MAX_DEVICES);
    if (count < 0) reject("ACLNN_STANDIN_DEAD_DEVICES", "a comma-separated list of existing devices");
    for (int i = 0; i < count; i++) settings.dead[numbers[i]] = true;

    settings.dying_device = -1;
    count = parse_numbers(value_of("ACLNN_STANDIN_DIE_AFTER", ""), ':', UINT64_MAX, numbers, 2);
    if (count == 0) return;
    const char *file = value_of("ACLNN_STANDIN_LAUNCH_FILE", "");
    if (count != 2 || numbers[0] >= devices) {
        reject("ACLNN_STANDIN_DIE_AFTER", "DEVICE:LAUNCHES");
    } else if (!*file || strlen(file) >= sizeof settings.launch_file) {
        reject("ACLNN_STANDIN_LAUNCH_FILE", "a file in which to count launches");
    } else {
        settings.dying_device = (int)numbers[0];
        settings.dying_after = numbers[1];
        strcpy(settings.launch_file, file);
    }
}

static void read_clock(void) {
    settings.seed = read_number("ACLNN_STANDIN_SEED", "0", UINT64_C(1) << 32, "a number below 2^32");
    settings.noise = (double)read_number("ACLNN_STANDIN_NOISE", "5", 101, "a percentage up to 100") / 100;
    settings.stalls = (double)read_number("ACLNN_STANDIN_STALLS", "2", 101, "a percentage up to 100") / 100;
    const char *text = value_of("ACLNN_STANDIN_SLOW", "all:0"), *colon = strchr(text, ':');
    uint64_t percent = 0;
    snprintf(settings.slow, sizeof settings.slow, "%.*s", colon ? (int)(colon - text) : 0, text);
    bool named = !strcmp(settings.slow, "all") || !strcmp(settings.slow, "card") || !strncmp(settings.slow, "aclnn", 5);
    if (!named || parse_numbers(colon + 1, ',', UINT32_MAX, &percent, 1) != 1) {
        reject("ACLNN_STANDIN_SLOW", "like aclnnAbs:20, all:20 or card:20");
    }
    settings.slow_factor = 1 + (double)percent / 100;
}

static void read_settings(void) {
    read_identity();
    read_clock();
    settings.devices = (int)read_number("ACLNN_STANDIN_DEVICES", "1", MAX_DEVICES + 1, "a count from 0 to 64");
    settings.memory = read_number("ACLNN_STANDIN_MEMORY", "34359738368", UINT64_C(1) << 48, "a number of bytes");
    read_visible_devices();
    read_deaths();
    /* As in CANN, any value of DISABLE_L2_CACHE turns the cache off, even 0. */
    settings.cache = !getenv("DISABLE_L2_CACHE") && strcmp(value_of("ACLNN_CACHE_LIMIT", ""), "0") != 0;
    if (*value_of("NPU_COLLECT_PATH", "") || strcmp(value_of("ASCEND_DUMP_SCENE", ""), "aic_err_norm_dump") == 0) {
        settings.cache = false; /* so does an exception dump */
    }
}

const Settings *standin_settings(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, read_settings);
    return &settings;
}
