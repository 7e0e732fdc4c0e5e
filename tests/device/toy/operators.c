/* The adapter's known-good calls, and aclnnAct, which copies its input and then misbehaves to order.
   The stand-in's device memory is host memory, so the second phase can do the work itself. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "toy.h"

enum { /* in the order of Deed in toolkit.py */
    COPY, IDLE, REPORT, CHATTER, CRASH_FIRST, CRASH_SECOND, HANG_FIRST, HANG_SECOND, EXIT, STATUS_FIRST, STATUS_SECOND,
    POKE_OUT, POKE_SELF, POKE_WORKSPACE, POKE_AND_RETURN, POKE_EARLIER_OUT, REUSE_EARLIER_WORKSPACE, WANT_WORKSPACE,
    DAWDLE_FIRST, FORK_AND_CRASH, FORGET_EXECUTOR,
};
enum { POKE = 0xEE, WORKSPACE_BYTES = 100 };

extern int64_t toy_destroyed_executors;
static aclTensor source, target;
static int64_t deed, amount, launches;
static unsigned char *earlier_out, *earlier_workspace;
static aclnnStatus poison;

static aclnnStatus plan(const aclTensor *self, const aclTensor *out, uint64_t *size, aclOpExecutor **executor) {
    if (poison) return poison;
    if (!self || !out || !size || !executor) return 161001;
    source = *self, target = *out;
    *size = 0, *executor = (aclOpExecutor *)&source;
    return 0;
}

static bool listed(const char *variable, const char *word) { return getenv(variable) && strstr(getenv(variable), word); }

static aclnnStatus refusal(const char *word) {
    if (listed("TOY_CRASHING", word)) abort();
    return listed("TOY_REFUSING", word) ? atoi(getenv("TOY_REFUSAL")) : 0;
}

aclnnStatus aclnnAbsGetWorkspaceSize(const aclTensor *self, aclTensor *out, uint64_t *size, aclOpExecutor **executor) {
    return refusal("Abs") ?: plan(self, out, size, executor);
}

aclnnStatus aclnnAbs(void *workspace, uint64_t size, aclOpExecutor *executor, void *stream) {
    for (int64_t i = 0; i < toy_count(&target) && !listed("TOY_WRONG", "Abs"); i++) {
        *(float *)toy_element(&target, i) = fabsf(*(float *)toy_element(&source, i));
    }
    if (listed("TOY_OVERRUNNING", "Abs")) target.data[100] = POKE;
    return refusal("launch");
}

aclnnStatus aclnnNegGetWorkspaceSize(const aclTensor *self, aclTensor *out, uint64_t *size, aclOpExecutor **executor) {
    return plan(self, out, size, executor);
}

aclnnStatus aclnnNeg(void *workspace, uint64_t size, aclOpExecutor *executor, void *stream) {
    for (int64_t i = 0; i < toy_count(&target); i++) {
        *(float *)toy_element(&target, i) = -*(float *)toy_element(&source, i);
    }
    return 0;
}

aclnnStatus aclnnBitwiseNotGetWorkspaceSize(const aclTensor *self, aclTensor *out, uint64_t *size, aclOpExecutor **e) {
    if (self && self->dtype == 6 && refusal("AI-Core")) return refusal("AI-Core"); /* INT16 */
    return refusal("Not") ?: plan(self, out, size, e);
}

aclnnStatus aclnnBitwiseNot(void *workspace, uint64_t size, aclOpExecutor *executor, void *stream) {
    for (int64_t i = 0; i < toy_count(&target) && !listed("TOY_WRONG", "Not"); i++) {
        for (int at = 0; at < toy_width(target.dtype); at++) toy_element(&target, i)[at] = ~toy_element(&source, i)[at];
    }
    return 0;
}

static void crash(void) {
    fputs("about to crash\n", stderr);
    *(volatile int *)8 = 0;
}

static void hang(void) {
    if (getenv("TOY_HANG_MARK")) fclose(fopen(getenv("TOY_HANG_MARK"), "w"));
    for (;;) pause();
}

static pid_t sleeper(void) {
    pid_t pid = fork();
    if (!pid) _exit(execlp("sleep", "sleep", "100", (char *)NULL));
    return pid;
}

aclnnStatus aclnnActGetWorkspaceSize(const aclTensor *self, int64_t what, int64_t how_much, aclTensor *out,
                                     uint64_t *size, aclOpExecutor **executor) {
    aclnnStatus status = plan(self, out, size, executor);
    if (status) return status;
    deed = what, amount = how_much;
    if (deed == CRASH_FIRST) crash();
    if (deed == HANG_FIRST) hang();
    if (deed == DAWDLE_FIRST) usleep(amount * 1000);
    if (deed == FORGET_EXECUTOR) *executor = NULL;
    if (deed == POKE_AND_RETURN) out->data[0] = POKE;
    if (deed == STATUS_FIRST && amount / 1000 != 161 && amount / 1000 != 561 && amount / 1000 != 207) poison = amount;
    if (deed == STATUS_FIRST || deed == POKE_AND_RETURN) return amount;
    if (deed == POKE_WORKSPACE || deed == REUSE_EARLIER_WORKSPACE) *size = WORKSPACE_BYTES;
    if (deed == REPORT || deed == WANT_WORKSPACE) *size = amount;
    return 0;
}

static void report(const unsigned char *workspace, uint64_t size) {
    int64_t junk = 0;
    for (uint64_t i = 0; i < size; i++) junk += workspace[i] == 0x5A;
    int64_t facts[] = { /* in the order of Report in toolkit.py */
        getpid(), !getenv("DISABLE_L2_CACHE"), (int64_t)source.data, (int64_t)workspace, size, junk,
        source.data[toy_count(&source) * toy_width(source.dtype)], size ? workspace[size] : -1, launches,
        toy_destroyed_executors,
    };
    memcpy(target.data, facts, sizeof facts);
}

aclnnStatus aclnnAct(unsigned char *workspace, uint64_t size, aclOpExecutor *executor, void *stream) {
    launches++;
    if (deed == REPORT) return report(workspace, size), 0;
    for (int64_t i = 0; i < toy_count(&target) && deed != IDLE; i++) {
        memmove(toy_element(&target, i), toy_element(&source, i), toy_width(target.dtype));
    }
    switch (deed) {
    case CHATTER: for (int i = 0; i < 20000; i++) puts("[INFO] a line of log on stdout"); fflush(stdout); break;
    case CRASH_SECOND: crash(); break;
    case FORK_AND_CRASH: fprintf(stderr, "started %d\n", sleeper()); crash(); break;
    case HANG_SECOND: hang(); break;
    case EXIT: exit(amount);
    case STATUS_SECOND: return poison = amount;
    case POKE_OUT: target.data[amount] = POKE; break;
    case POKE_SELF: source.data[amount] = POKE; break;
    case POKE_WORKSPACE: workspace[amount] = POKE; break;
    case POKE_EARLIER_OUT: earlier_out[amount] = POKE; break;
    case REUSE_EARLIER_WORKSPACE: earlier_workspace[amount] = POKE; break;
    }
    earlier_out = target.data, earlier_workspace = workspace;
    return 0;
}

/* Copies each member of `x`. Then it pokes byte `poke[1]` of each member from `poke[0]` on, counting through `x` and
   then `out`, `poke[2]` members in all; and it gives each member of `out` the shape `shape`. */
static struct { const aclTensorList *x, *out; const aclIntArray *poke, *shape; } lists;

aclnnStatus aclnnListsGetWorkspaceSize(const aclTensorList *x, const aclIntArray *poke, const aclIntArray *shape,
                                       const aclTensorList *out, uint64_t *size, aclOpExecutor **executor) {
    if (!x || !out) return 161001;
    lists.x = x, lists.out = out, lists.poke = poke, lists.shape = shape, *executor = (aclOpExecutor *)&lists;
    return 0;
}

aclnnStatus aclnnLists(void *workspace, uint64_t size, aclOpExecutor *executor, void *stream) {
    for (uint64_t at = 0; at < lists.out->count; at++) {
        aclTensor *from = lists.x->items[at], *to = lists.out->items[at];
        if (!to) continue;
        for (int64_t i = 0; i < toy_count(to); i++) {
            memmove(toy_element(to, i), toy_element(from, i), toy_width(to->dtype));
        }
        if (lists.shape) memcpy(to->shape, lists.shape->items, (to->rank = lists.shape->count) * sizeof *to->shape);
    }
    for (int64_t i = 0, count = lists.x->count; lists.poke && i < lists.poke->items[2]; i++) {
        int64_t at = lists.poke->items[0] + i;
        (at < count ? lists.x->items[at] : lists.out->items[at - count])->data[lists.poke->items[1]] = POKE;
    }
    return 0;
}
