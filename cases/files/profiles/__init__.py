"""A profiler's table of kernels becomes calls with their share of the device time."""
