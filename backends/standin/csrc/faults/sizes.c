/* Faults that need a certain size. The catalogue in faults.py says what each one models. */
#include "faults/faults.h"

static int64_t smaller(int64_t a, int64_t b) { return a < b ? a : b; }
static int64_t divide_up(int64_t a, int64_t b) { return (a + b - 1) / b; }

static bool on_all_cores(const Call *call) { return is_plain(call) && out_bytes(call) >= CORES * BYTES_PER_CORE; }

static int last_block_written_whole(Call *call) {
    run_kernel(call);
    if (!applies(call, formula_abs) || !is_plain(call)) return ACL_SUCCESS;
    char *start = first_element(&call->out);
    for (int64_t at = out_bytes(call); at % BLOCK_BYTES; at++) {
        if (standin_on_device((Range){(uintptr_t)start, (uint64_t)at + 1}, true)) {
            start[at] = (char)(0x11 + at % BLOCK_BYTES);
        }
    }
    return ACL_SUCCESS;
}

static int remainder_dropped(Call *call) {
    if (!applies(call, formula_min) || !on_all_cores(call)) return run_kernel(call);
    compute(call, call->inputs, &call->out, 0, out_count(call) / CORES * CORES);
    return ACL_SUCCESS;
}

static int core_offset_in_elements(Call *call) {
    if (!applies(call, formula_not) || !on_all_cores(call)) return run_kernel(call);
    int64_t count = out_count(call), share = divide_up(count, CORES);
    for (int64_t start = 0; start < count; start += share) {
        int64_t begin = start / dtype_size(call->out.dtype);
        compute(call, call->inputs, &call->out, begin, begin + smaller(share, count - start));
    }
    return ACL_SUCCESS;
}

static int repeats_counted_in_a_byte(Call *call) {
    enum { REPEAT = 256, TILE = 96 * 1024 }; /* input and output share a unified buffer of 192 KiB */
    if (!applies(call, formula_not) || dtype_size(call->out.dtype) != 1 || !on_all_cores(call)) return run_kernel(call);
    int64_t count = out_count(call), share = divide_up(count, CORES);
    for (int64_t start = 0; start < count; start += share) {
        for (int64_t begin = start, end = smaller(start + share, count); begin < end; begin += TILE) {
            int64_t length = smaller(TILE, end - begin), repeats = divide_up(length, REPEAT) % 256;
            compute(call, call->inputs, &call->out, begin, begin + smaller(length, repeats * REPEAT));
        }
    }
    return ACL_SUCCESS;
}

/* An offset that has wrapped points 2 GiB or more below the tensor. */
static int offsets_in_int32(Call *call) {
    bool wraps = view_span(&call->inputs[0]) - 1 > INT32_MAX || view_span(&call->out) - 1 > INT32_MAX;
    return applies(call, formula_abs) && wraps ? core_exception(call) : run_kernel(call);
}

static int row_stride_in_uint16(Call *call) {
    Tensor *self = &call->inputs[0];
    if (applies(call, formula_abs) && self->shape.rank >= 2 && !is_dense(self)) {
        self->strides[self->shape.rank - 2] %= (UINT16_MAX + 1) / dtype_size(self->dtype);
    }
    return run_kernel(call);
}

static bool has_narrow_shape(const Call *call) {
    const Shape *shape = &call->out.shape;
    if (!applies(call, formula_abs) || shape->rank < 3 || !out_count(call)) return false;
    int64_t last_two = shape->dims[shape->rank - 1] * shape->dims[shape->rank - 2];
    return last_two < 16 && out_count(call) / last_two > 1000000;
}

static int narrow_shape_stalls(Call *call) { return has_narrow_shape(call) ? KERNEL_STALLS : run_kernel(call); }
static int narrow_shape_blocks_host(Call *call) {
    return has_narrow_shape(call) ? KERNEL_BLOCKS_HOST : run_kernel(call);
}

static int narrow_shape_times_out(Call *call) {
    if (!has_narrow_shape(call)) return run_kernel(call);
    return standin_fail(ACL_ERROR_RT_AICORE_TIMEOUT, "%s: aicore error, errorStr: timeout or trap error",
                        call->page->name);
}

const Fault SIZE_FAULTS[] = {
    {"tail-overwrite", .run = last_block_written_whole},
    {"tail-not-processed", .run = remainder_dropped},
    {"tail-not-processed:offset-in-elements", .run = core_offset_in_elements},
    {"repeat-count-wrap", .run = repeats_counted_in_a_byte},
    {"index-wrap", .run = offsets_in_int32},
    {"index-wrap:row-uint16", .run = row_stride_in_uint16},
    {"narrow-shape-hang", .run = narrow_shape_stalls},
    {"narrow-shape-hang:aicore-timeout", .run = narrow_shape_times_out},
    {"narrow-shape-hang:ignores-timeout", .run = narrow_shape_blocks_host},
    {0},
};
