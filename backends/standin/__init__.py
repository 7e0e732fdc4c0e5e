"""A stand-in CANN for CPUs: the real C ABI and an `acl` module, with no device behind them."""
