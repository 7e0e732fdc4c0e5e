/* Faults of the operators that are not pointwise. The catalogue in faults.py says what each one models. */
#include "faults/faults.h"

enum { SUM_SELF = 0, SUM_DTYPE = 3, SUM_OUT = 4 };
enum { SORT_STABLE = 1, SORT_DIM = 2, SORT_VALUES = 4, SORT_INDICES = 5 };
enum { LIST_OUT = 3, MEMBERS_IN_A_LAUNCH = 48 };

static void last_term_dropped(Operation *operation) {
    if (operation->operator != &REDUCE_SUM || tensor_at(operation, SUM_OUT)->dtype != ACL_FLOAT) return;
    int64_t terms = size_of(tensor_at(operation, SUM_SELF));
    double *self = staged_at(operation, SUM_SELF);
    if (terms > 1024 * size_of(tensor_at(operation, SUM_OUT))) self[terms - 1] = 0;
}

/* The length of the rows if they lie along the last axis, else 0. */
static int64_t sorted_row(Operation *operation) {
    if (operation->operator != &SORT || !size_of(tensor_at(operation, SORT_VALUES))) return 0;
    const Shape *shape = &tensor_at(operation, SORT_VALUES)->shape;
    int64_t dim = given(operation, SORT_DIM).integer;
    return dim == -1 || dim == shape->rank - 1 ? shape->dims[shape->rank - 1] : 0;
}

static void tie_repeats_index(Operation *operation) {
    int64_t row = sorted_row(operation);
    if (!row || given(operation, SORT_STABLE).integer) return;
    int64_t *values = staged_at(operation, SORT_VALUES), *indices = staged_at(operation, SORT_INDICES);
    for (int64_t i = 1; i < row; i++) {
        if (values[i] == values[i - 1]) indices[i] = indices[i - 1];
    }
}

static void last_element_repeated(Operation *operation) {
    int64_t row = sorted_row(operation);
    if (row <= 32) return;
    int64_t *values = staged_at(operation, SORT_VALUES), *indices = staged_at(operation, SORT_INDICES);
    values[row - 1] = values[row - 2];
    indices[row - 1] = indices[row - 2];
}

static void first_of_second_launch_skipped(Operation *operation) {
    if (operation->operator == &FOREACH_ADD_LIST && length(operation, LIST_OUT) > MEMBERS_IN_A_LAUNCH) {
        items(operation, LIST_OUT)[MEMBERS_IN_A_LAUNCH].skipped = true;
    }
}

static bool refusal_without_status(Operation *operation, aclnnStatus status) {
    return status && operation->operator == &REDUCE_SUM &&
           given(operation, SUM_DTYPE).integer != tensor_at(operation, SUM_OUT)->dtype;
}

static bool early_return_when_empty(Operation *operation, aclnnStatus status) {
    return !status && operation->operator == &NONZERO && !size_of(tensor_at(operation, 0));
}

const Fault FAMILY_FAULTS[] = {
    {"sum-drops-term", .before_kernel = last_term_dropped},
    {"sort-repeats-index", .after_kernel = tie_repeats_index},
    {"sort-repeats-index:wrong-values", .after_kernel = last_element_repeated},
    {"list-member-skipped", .after_kernel = first_of_second_launch_skipped},
    {"executor-unset", .forgets_executor = refusal_without_status},
    {"executor-unset:valid-call", .forgets_executor = early_return_when_empty},
    {0},
};
