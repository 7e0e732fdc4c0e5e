/* What the operator pages say. The first row that fits the release and the product holds.
 * The checks drop BFLOAT16 on the three older products, as all pages but one do, so the rows need not repeat that. */
#include <string.h>

#include "opapi/call.h"

#define ANY_PAGES (PAGES_BASELINE | PAGES_850 | PAGES_900 | PAGES_910)
#define NUMBERS (FLOATS | INTS)
#define REALS (NUMBERS | ONLY(BOOL))
#define BITS (INTS | ONLY(BOOL))
#define COMPARABLE (REALS | WIDE_UNSIGNED)
#define THRESHOLDS (NUMBERS & ~ONLY(DOUBLE))
#define ARITHMETIC (REALS | COMPLEXES)
#define INEXACT (FLOATS | COMPLEXES)
#define SHORT_FLOATS (FLOATS & ~ONLY(DOUBLE))

#define ABS "to", formula_abs, IN_SELF_DTYPE, OUT_LIKE_SELF | RESULT_IS_REAL
#define CLAMP(params, traits) params, formula_min, BY_SCALAR_TABLE, traits
#define GREATER(params) params, formula_greater, BY_TENSOR_TABLE, RESULT_IS_BOOL
#define ADD(params, promotion) params, formula_add, promotion, LAST_IS_ALPHA
#define MULTIPLY(params, traits) params, formula_multiply, BY_TENSOR_TABLE, traits
#define LEAKY(params) params, formula_leaky_relu, BY_SCALAR_TABLE, 0

static const Page PAGES[] = {
    {"aclnnAbs", PAGES_900 | PAGES_910, ON_NEW, ABS, {REALS | ONLY(COMPLEX32) | ONLY(COMPLEX64), REALS}},
    {"aclnnAbs", PAGES_850, ON_NEW, ABS, {REALS | ONLY(COMPLEX64), REALS}},
    {"aclnnAbs", ANY_PAGES, ON_ALL, ABS, {REALS, REALS}},

    {"aclnnBitwiseNot", ANY_PAGES, ON_ALL, "to", formula_not, IN_SELF_DTYPE, OUT_LIKE_SELF, {BITS, BITS}},

    {"aclnnClampMax", PAGES_850, ON_A2 | ON_A3, CLAMP("tso", RANK_FROM_1 | OUT_LIKE_SELF), {NUMBERS, REALS, NUMBERS}},
    {"aclnnClampMax", PAGES_850, ON_950, CLAMP("tso", RANK_FROM_1), {NUMBERS, NUMBERS, NUMBERS}},
    {"aclnnClampMax", ANY_PAGES, ON_ALL, CLAMP("tso", RANK_FROM_1), {NUMBERS, REALS, NUMBERS}},
    {"aclnnInplaceClampMax", PAGES_850, ON_NEW, CLAMP("rs", 0), {NUMBERS, NUMBERS}},
    {"aclnnInplaceClampMax", ANY_PAGES, ON_ALL, CLAMP("rs", RANK_FROM_1), {NUMBERS, REALS}},

    {"aclnnThreshold", ANY_PAGES, ON_ALL, "tsso", formula_threshold, BY_TENSOR_TABLE, 0,
     {THRESHOLDS, THRESHOLDS, THRESHOLDS, THRESHOLDS}},
    /* From 9.0.0 only the other form names a promotion table, but the page says that both are one function. */
    {"aclnnInplaceThreshold", ANY_PAGES, ON_ALL, "rss", formula_threshold, BY_TENSOR_TABLE, 0,
     {THRESHOLDS, THRESHOLDS, THRESHOLDS}},

    {"aclnnGtTensor", PAGES_BASELINE, ON_ALL, GREATER("tto"), {COMPARABLE, COMPARABLE, COMPARABLE}},
    {"aclnnGtTensor", ANY_PAGES, ON_ALL, GREATER("tto"), {COMPARABLE, COMPARABLE, COMPARABLE | COMPLEXES}},
    {"aclnnInplaceGtTensor", PAGES_BASELINE, ON_ALL, GREATER("rt"), {REALS, REALS}},
    {"aclnnInplaceGtTensor", ANY_PAGES, ON_ALL, GREATER("rt"), {COMPARABLE, COMPARABLE}},

    {"aclnnAdd", PAGES_910, ON_ALL, ADD("ttso", BY_TENSOR_TABLE), {ARITHMETIC, ARITHMETIC, ARITHMETIC, ARITHMETIC}},
    {"aclnnInplaceAdd", PAGES_910, ON_ALL, ADD("rts", BY_TENSOR_TABLE), {ARITHMETIC, ARITHMETIC, ARITHMETIC}},
    {"aclnnAdds", PAGES_910, ON_950, ADD("tsso", BY_SCALAR_TABLE), {ARITHMETIC, ARITHMETIC, ARITHMETIC, ARITHMETIC}},
    {"aclnnAdds", PAGES_910, ON_ALL, ADD("tsso", BY_TENSOR_TABLE), {ARITHMETIC, ARITHMETIC, ARITHMETIC, ARITHMETIC}},
    {"aclnnInplaceAdds", PAGES_910, ON_950, ADD("rss", BY_SCALAR_TABLE), {REALS, REALS, REALS}},
    {"aclnnInplaceAdds", PAGES_910, ON_ALL, ADD("rss", BY_TENSOR_TABLE), {REALS, REALS, REALS}},

    {"aclnnMul", PAGES_910, ON_ALL, MULTIPLY("tto", 0), {ARITHMETIC, ARITHMETIC, ARITHMETIC}},
    {"aclnnInplaceMul", PAGES_910, ON_ALL, MULTIPLY("rt", 0), {ARITHMETIC, ARITHMETIC}},
    {"aclnnMuls", PAGES_910, ON_ALL, MULTIPLY("tso", OUT_LIKE_SELF), {ARITHMETIC, ARITHMETIC, ARITHMETIC}},
    {"aclnnInplaceMuls", PAGES_910, ON_ALL, MULTIPLY("rs", BF16_ON_EVERY_PRODUCT), {ARITHMETIC, ARITHMETIC}},

    {"aclnnLog1p", PAGES_910, ON_ALL, "to", formula_log1p, BY_TENSOR_TABLE_WITH_OUT, RESULT_IS_FLOATING,
     {REALS, FLOATS}},
    {"aclnnInplaceLog1p", PAGES_910, ON_ALL, "r", formula_log1p, IN_SELF_DTYPE, 0, {FLOATS}},
    {"aclnnExp", PAGES_910, ON_ALL, "to", formula_exp, IN_SELF_DTYPE, RESULT_IS_FLOATING,
     {INEXACT | ONLY(BOOL) | ONLY(INT64), INEXACT}},
    {"aclnnInplaceExp", PAGES_910, ON_ALL, "r", formula_exp, IN_SELF_DTYPE, 0, {INEXACT}},

    {"aclnnLeakyRelu", PAGES_910, ON_OLD, LEAKY("tso"), {FLOATS, ONLY(FLOAT), FLOATS}},
    {"aclnnLeakyRelu", PAGES_910, ON_ALL, LEAKY("tso"), {SHORT_FLOATS, ONLY(FLOAT), SHORT_FLOATS}},
    {"aclnnInplaceLeakyRelu", PAGES_910, ON_ALL, LEAKY("rs"), {FLOATS, ONLY(FLOAT)}},
};

const Page *find_page(const char *name) {
    const Settings *settings = standin_settings();
    for (const Page *page = PAGES; page < PAGES + COUNT_OF(PAGES); page++) {
        if (page->pages & settings->pages && page->products & settings->product && strcmp(page->name, name) == 0) {
            return page;
        }
    }
    return NULL;
}
