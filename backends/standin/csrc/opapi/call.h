/* One call of an entry point on its way from the arguments, through the checks, to the kernel. */
#ifndef STANDIN_CALL_H
#define STANDIN_CALL_H

#include "opapi/views.h"

enum { MAX_PARAMS = 4, MAX_TENSORS = 2, MAX_SCALARS = 2, MAX_OPERANDS = 3, MAX_RANK = 8 };

/* formulas.c: the operands are the input tensors and then the scalars; the result replaces the first. */
typedef void Formula(Lanes *operands);
Formula formula_abs, formula_not, formula_min, formula_threshold, formula_greater;
Formula formula_add, formula_multiply, formula_log1p, formula_exp, formula_leaky_relu;

/* pages.c: what the pages of some releases say about an entry point on some products. */
typedef enum {
    IN_SELF_DTYPE,
    BY_TENSOR_TABLE, /* over all operands but alpha */
    BY_SCALAR_TABLE,
    BY_TENSOR_TABLE_WITH_OUT,
} Promotion;

enum {
    OUT_LIKE_SELF = 1, /* the same dtype, or that of its parts for a complex self of a real-valued formula */
    RANK_FROM_1 = 2,
    LAST_IS_ALPHA = 4,
    RESULT_IS_BOOL = 8,
    RESULT_IS_REAL = 16,
    RESULT_IS_FLOATING = 32,
    BF16_ON_EVERY_PRODUCT = 64,
};

typedef struct {
    const char *name;
    unsigned pages, products;
    const char *params; /* a letter each: input (t)ensor, (s)calar, (o)ut, self(r)ef */
    Formula *formula;
    Promotion promotion;
    unsigned traits;
    DtypeSet dtypes[MAX_PARAMS];
} Page;
const Page *find_page(const char *name);

/* Operands that are strided or of another dtype pass through the workspace, as in CANN. */
enum { DIRECT = -1 };
typedef struct {
    aclDataType compute, result;
    int64_t input_at[MAX_TENSORS], out_at; /* byte offsets into the workspace, or DIRECT */
    uint64_t workspace_size;
} Plan;

typedef struct {
    const Page *page;
    const void *handles[MAX_PARAMS];
    int tensor_count, scalar_count;
    Tensor inputs[MAX_TENSORS], out; /* out repeats the first input of an in-place call */
    Scalar scalars[MAX_SCALARS];
    Plan plan;
    uint64_t reported_size; /* what the first phase told the caller */
    char *workspace;
} Call;

static inline bool is_in_place(const Call *call) { return call->page->params[0] == 'r'; }

/* checks.c */
typedef enum { CHECK_DTYPE_LIST, CHECK_RANK, CHECK_OUT_SHAPE } Check;
aclnnStatus check_arguments(Call *call); /* sets the plan's dtypes */
aclnnStatus check_storage(const char *name, const Tensor *tensor);
aclnnStatus check_memory(const Call *call);

/* cache.c */
uint64_t mix(uint64_t hash, uint64_t word);
uint64_t call_key(const Call *call);
bool cache_lookup(uint64_t key, Plan *plan);
void cache_store(uint64_t key, const Plan *plan);

/* kernel.c */
bool aliases_out(const Call *call, int input);
void plan_workspace(Call *call);
void stage_inputs(const Call *call, Tensor views[MAX_TENSORS]); /* gives views with the shape of out */
void compute(const Call *call, const Tensor views[MAX_TENSORS], const Tensor *target, int64_t begin, int64_t end);
void copy_elements(const Tensor *from, const Tensor *to);
void run_on_views(const Call *call, const Tensor views[MAX_TENSORS]);
int run_kernel(const Call *call);

/* executors.c */
aclnnStatus enter_first_phase(const char *name, bool offered);
aclnnStatus check_trailing(const char *name, const uint64_t *size, aclOpExecutor *const *executor);
aclnnStatus open_executor(const char *name, const void *plan, size_t size, aclOpExecutor **executor);
aclnnStatus planned_by(const char *name, aclOpExecutor *executor, void **plan); /* a failure uses the executor up */
aclnnStatus check_workspace(const char *name, const void *workspace, uint64_t size, uint64_t asked_for);

/* phases.c */
aclnnStatus standin_first_phase(const char *name, const void *const *handles, uint64_t *size, aclOpExecutor **executor);
aclnnStatus standin_second_phase(const char *name, void *workspace, uint64_t size, aclOpExecutor *executor,
                                 aclrtStream stream);

#endif
