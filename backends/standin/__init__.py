"""A stand-in CANN for CPUs: the real C ABI and an `acl` module, with no device behind them.

Under the pages of 9.1.0 it adds arithmetic and one operator for each path of the adapter: an int array and an
`aclDataType` (ReduceSum), two outputs (Sort), lists (ForeachAdd*), an output shaped by the data (Nonzero), optional
arguments and a bool array (LayerNorm*), text (GeluBackwardV2) and a float array (Resize, for the tests alone).
Only the pointwise operators use the executor cache. There is no `aclnnop/`: a program declares what it calls.

Where the pages are silent:

- A null pointer, an empty list or a null member is 161001, and wins over other faults. An unlisted dtype, rank or
  format is 161002, and so is a result that cannot be cast to the output, a rank above 8, and a broadcast beyond the
  five merged axes that six dtypes are allowed. Empty tensors pass through the same checks.
- Arithmetic runs in double, is rounded once to the promoted dtype and is then cast to the output. Integers wrap, and
  `min` propagates NaN. A scalar follows the tensor-scalar table unless its page names the other.
- A product that a page omits or crosses out behaves like its nearest relative. The three older products report
  saturation, but compute Inf and NaN as IEEE 754 does.
- ReduceSum casts its terms to the output's dtype, and takes no axes for all of them.
- Sort takes NaN for the greatest value. When not stable it reverses ties, which the suite must accept.
- Resize rounds down in `nearest` mode, and samples at pixel centres in `bilinear`.

Kernels run when their stream is synchronised. Misuse fails, with a reason in `aclGetRecentErrMsg`:

- 100000: an allocation or a copy of 0 bytes.
- 100001: a call before `aclInit` or in a forked child. 107002: one on a thread with no device.
- 107000: a double free; a copy out of range or in the wrong direction; touching what a queued kernel needs.
- 161002: a destroyed, truncated or foreign handle; an executor used twice; misaligned or host data; a small workspace.
- 561103: a view that reaches outside its storage. 500000: anything still alive at `aclFinalize`.

`acl.standin.counters()`, or `aclStandinCounter(name)` in C, counts live handles, launches, cache hits and misuses.

To test it under sanitizers:

    CC='cc -g -fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all' \\
    LD_PRELOAD="$(cc -print-file-name=libasan.so)" ASAN_OPTIONS=detect_leaks=0:handle_segv=0:quarantine_size_mb=0 \\
    pytest tests/standin -k 'not racing and not cpp'
"""
