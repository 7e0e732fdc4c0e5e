"""All of 9.1.0 on numpy and torch: two workers against a serial run, and the time of each level."""

from tempfile import TemporaryDirectory

from benchmarks.process import python, suite

_OPTIONS = ("--backend=numpy,torch", "--docs=9.1.0")


def measure() -> dict[str, float]:
    with TemporaryDirectory() as folder:
        collection = python("-m", "aclnn_cts", "run", "--product=a2", "--collect-only", "-qq", *_OPTIONS, cwd=folder)
    smoke, two, serial = suite(*_OPTIONS, "-n2", "--level=smoke"), suite(*_OPTIONS, "-n2"), suite(*_OPTIONS)
    return {
        "collection, seconds": collection.seconds,
        "smoke level with -n 2, seconds": smoke.seconds,
        "standard level, results": two.cases,
        "standard level with -n 2, seconds": two.seconds,
        "standard level, serial, seconds": serial.seconds,
        "speed-up": serial.seconds / two.seconds,
    }
