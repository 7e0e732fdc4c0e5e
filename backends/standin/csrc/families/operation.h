/* One call of an entry point that takes more than tensors and scalars, or gives more than one elementwise output. */
#ifndef STANDIN_OPERATION_H
#define STANDIN_OPERATION_H

#include <string.h>

#include "opapi/call.h"

enum { MAX_ARGUMENTS = 11, TEXT_ROOM = 32 };
typedef enum { TENSOR, TENSOR_LIST, SCALAR_LIST, INT_ARRAY, FLOAT_ARRAY, BOOL_ARRAY, TEXT, NUMBER } Kind;
enum { INPUT = 0, OUTPUT = 1, OPTIONAL = 2 };

typedef struct {
    const char *name;
    Kind kind;
    unsigned flags;
} Param;

/* What the caller passed. */
typedef union {
    const void *pointer;
    int64_t integer;
    double real;
} Given;

/* A tensor, a member of a list, or an element of an array. */
typedef struct {
    const void *handle;
    union {
        Tensor tensor;
        Scalar scalar;
        int64_t integer;
        double real;
    };
    aclDataType read_as; /* the dtype that the kernel takes it for */
    bool skipped;        /* an output that the kernel leaves alone */
    uint64_t staged_at;  /* a byte offset into the workspace */
} Item;

typedef struct {
    Given given;
    char text[TEXT_ROOM]; /* cut if longer, and then no mode's name */
    int64_t first, count; /* among the items; a null pointer has none */
} Argument;

/* It holds copies and no pointer into itself, so it outlives the descriptors and can be moved. */
typedef struct Operation {
    const struct Operator *operator;
    size_t size;
    uint64_t workspace_size;
    char *workspace;
    Argument arguments[MAX_ARGUMENTS];
    Item items[];
} Operation;

typedef struct Operator {
    const char *name;
    aclnnStatus (*check)(Operation *operation);
    /* Works on the staged copies. One that resizes its output sets that item's shape. */
    void (*kernel)(Operation *operation);
    Param params[MAX_ARGUMENTS + 1]; /* up to a nameless one */
    bool resizes;
    uint64_t (*scratch_size)(Operation *operation);
} Operator;

extern const Operator REDUCE_SUM, SORT, FOREACH_ADD_LIST, FOREACH_ADD_SCALAR_LIST, NONZERO, LAYER_NORM,
    LAYER_NORM_BACKWARD, GELU_BACKWARD_V2, RESIZE;

static inline int64_t length(const Operation *operation, int at) { return operation->arguments[at].count; }
static inline Given given(const Operation *operation, int at) { return operation->arguments[at].given; }
static inline Item *items(Operation *operation, int at) { return operation->items + operation->arguments[at].first; }
static inline Tensor *tensor_at(Operation *operation, int at) {
    return length(operation, at) ? &items(operation, at)->tensor : NULL;
}
static inline bool takes_part(Operation *operation, int at) {
    return length(operation, at) && !items(operation, at)->skipped;
}
static inline bool text_is(const Operation *operation, int at, const char *text) {
    return strcmp(operation->arguments[at].text, text) == 0;
}
static inline int64_t size_of(const Tensor *tensor) { return element_count(&tensor->shape); }
static inline bool holds_tensors(const Param *param) { return param->kind == TENSOR || param->kind == TENSOR_LIST; }

/* arguments.c */
aclnnStatus read_arguments(const Operator *operator, const Given *passed, Operation **operation); /* the caller frees */
aclnnStatus check_still_live(Operation *operation);

/* requirements.c: each returns 0, or a status with its reason in the error text. */
#define REQUIRE(condition, reason) RETURN_IF_FAILED(require(operation, condition, ACLNN_ERR_PARAM_INVALID, reason))
aclnnStatus require(const Operation *operation, bool holds, aclnnStatus status, const char *reason);
/* These hold for every tensor of an argument, and so for one that is absent. */
aclnnStatus require_dtypes(Operation *operation, int at, DtypeSet dtypes);
aclnnStatus require_tensor(Operation *operation, int at, DtypeSet dtypes, int least_rank); /* in ND, up to rank 8 */
aclnnStatus require_shape(Operation *operation, int at, const Shape *shape);
static inline bool on(unsigned products) { return standin_settings()->product & products; }
static inline DtypeSet short_floats(void) { return ONLY(FLOAT) | (on(ON_OLD) ? ONLY(FLOAT16) : HALVES); }

/* staging.c: a kernel sees each tensor as a dense copy in the workspace, in 64-bit integers or doubles. */
aclnnStatus plan_staging(Operation *operation);
void *staged(const Operation *operation, const Item *item);
void *staged_at(Operation *operation, int at); /* NULL for an absent tensor */
static inline void *scratch(const Operation *operation) { return operation->workspace; }
int run_staged(void *operation);

/* phases.c */
aclnnStatus operation_first_phase(const Operator *operator, const Given *passed, uint64_t *size,
                                  aclOpExecutor **executor);
aclnnStatus operation_second_phase(const Operator *operator, void *workspace, uint64_t size, aclOpExecutor *executor,
                                   aclrtStream stream);

#endif
