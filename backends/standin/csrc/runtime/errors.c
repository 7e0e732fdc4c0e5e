/* Error text piles up per thread until it is read. */
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "runtime/runtime.h"

enum { TEXT_SIZE = 4096, LINE_SIZE = 512 };
static _Thread_local char unread[TEXT_SIZE], handed_out[TEXT_SIZE];

static void add_line(int status, const char *prefix, const char *format, va_list arguments) {
    char line[LINE_SIZE];
    vsnprintf(line, sizeof line, format, arguments);
    size_t used = strlen(unread);
    if (used > TEXT_SIZE - 2 * LINE_SIZE) used = 0; /* the newest text matters most */
    snprintf(unread + used, TEXT_SIZE - used, "stand-in %d: %s%s\n", status, prefix, line);
}

int standin_fail(int status, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    add_line(status, "", format, arguments);
    va_end(arguments);
    return status;
}

int standin_misuse(int status, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    add_line(status, "misuse: ", format, arguments);
    va_end(arguments);
    standin_count(TOTAL_MISUSES, 1);
    return status;
}

const char *aclGetRecentErrMsg(void) {
    if (!*unread) return NULL;
    strcpy(handed_out, unread);
    *unread = '\0';
    return handed_out;
}
