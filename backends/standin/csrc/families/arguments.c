/* From the caller's handles to an operation's own copies. */
#include <stdio.h>
#include <stdlib.h>

#include "families/operation.h"

static const Counter HANDLES[] = {
    [TENSOR] = LIVE_TENSORS,       [TENSOR_LIST] = LIVE_TENSOR_LISTS, [SCALAR_LIST] = LIVE_SCALAR_LISTS,
    [INT_ARRAY] = LIVE_INT_ARRAYS, [FLOAT_ARRAY] = LIVE_FLOAT_ARRAYS, [BOOL_ARRAY] = LIVE_BOOL_ARRAYS,
};

static bool has_handle(const Param *param, Given passed) { return param->kind < TEXT && passed.pointer; }
static bool is_list(const Param *param) { return param->kind == TENSOR_LIST || param->kind == SCALAR_LIST; }
static Counter leaf_handles(const Param *param) { return holds_tensors(param) ? LIVE_TENSORS : LIVE_SCALARS; }

static aclnnStatus not_live(const Operator *operator, const Param *param) {
    return standin_misuse(ACLNN_ERR_PARAM_INVALID, "%s: %s or a member of it is not a live descriptor of its kind",
                          operator->name, param->name);
}

/* An empty list and a null member count as null pointers, as they do for CANN's generated operators. */
static bool is_null(const Param *param, Given passed) {
    if (param->kind == NUMBER || param->flags & OPTIONAL) return false;
    const Sequence *list = is_list(param) ? standin_contents(HANDLES[param->kind], passed.pointer) : NULL;
    for (uint64_t i = 0; list && i < list->count; i++) {
        if (!list->items[i]) return true;
    }
    return !passed.pointer || (list && !list->count);
}

static bool read_leaf(const Param *param, const void *handle, Item *item) {
    const void *contents = standin_contents(leaf_handles(param), item->handle = handle);
    if (contents && holds_tensors(param)) item->read_as = (item->tensor = *(const Tensor *)contents).dtype;
    else if (contents) item->scalar = *(const Scalar *)contents;
    return contents != NULL;
}

static bool read_items(const Param *param, const Argument *argument, Item *item) {
    if (param->kind == TENSOR) return read_leaf(param, argument->given.pointer, item);
    const Sequence *sequence = standin_contents(HANDLES[param->kind], argument->given.pointer);
    const void *values = sequence->items;
    for (int64_t i = 0; i < argument->count; i++) {
        if (param->kind == INT_ARRAY) item[i].integer = ((const int64_t *)values)[i];
        else if (param->kind == FLOAT_ARRAY) item[i].real = ((const float *)values)[i];
        else if (param->kind == BOOL_ARRAY) item[i].integer = ((const uint8_t *)values)[i] != 0;
        else if (!read_leaf(param, sequence->items[i], &item[i])) return false;
    }
    return true;
}

aclnnStatus read_arguments(const Operator *operator, const Given *passed, Operation **operation) {
    const Param *params = operator->params;
    for (int at = 0; params[at].name; at++) {
        if (is_null(&params[at], passed[at])) {
            return standin_fail(ACLNN_ERR_PARAM_NULLPTR, "%s: %s is null", operator->name, params[at].name);
        }
    }
    Operation head = {.operator = operator};
    int64_t total = 0;
    for (int at = 0; params[at].name; at++) {
        Argument *argument = &head.arguments[at];
        *argument = (Argument){.given = passed[at], .first = total};
        if (params[at].kind == TEXT) snprintf(argument->text, TEXT_ROOM, "%s", (const char *)passed[at].pointer);
        if (!has_handle(&params[at], passed[at])) continue;
        const Sequence *contents = standin_contents(HANDLES[params[at].kind], passed[at].pointer);
        if (!contents) return not_live(operator, &params[at]);
        total += argument->count = params[at].kind == TENSOR ? 1 : (int64_t)contents->count;
    }
    head.size = sizeof head + (size_t)total * sizeof(Item);
    if (!(*operation = calloc(1, head.size))) {
        return standin_fail(ACLNN_ERR_INNER_CREATE_EXECUTOR, "%s: out of host memory", operator->name);
    }
    **operation = head;
    for (int at = 0; params[at].name; at++) {
        if (length(*operation, at) && !read_items(&params[at], &head.arguments[at], items(*operation, at))) {
            return not_live(operator, &params[at]);
        }
    }
    return ACLNN_SUCCESS;
}

aclnnStatus check_still_live(Operation *operation) {
    const Param *params = operation->operator->params;
    for (int at = 0; params[at].name; at++) {
        if (!has_handle(&params[at], given(operation, at))) continue;
        bool live = standin_contents(HANDLES[params[at].kind], given(operation, at).pointer);
        for (int64_t i = 0; live && is_list(&params[at]) && i < length(operation, at); i++) {
            live = standin_contents(leaf_handles(&params[at]), items(operation, at)[i].handle);
        }
        if (!live) return not_live(operation->operator, &params[at]);
    }
    return ACLNN_SUCCESS;
}
