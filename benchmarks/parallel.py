"""All of 9.1.0 on numpy and torch: the smoke level on two workers against a serial run."""

from tempfile import TemporaryDirectory

from benchmarks.process import python, suite

_OPTIONS = ("--backend=numpy,torch", "--docs=9.1.0")


def measure() -> dict[str, float]:
    with TemporaryDirectory() as folder:
        collection = python("-m", "aclnn_cts", "run", "--product=a2", "--collect-only", "-qq", *_OPTIONS, cwd=folder)
    two, serial = suite(*_OPTIONS, "--level=smoke", "-n2"), suite(*_OPTIONS, "--level=smoke")
    return {
        "collection, seconds": collection.seconds,
        "results": two.cases,
        "with -n 2, seconds": two.seconds,
        "serial, seconds": serial.seconds,
        "speed-up": serial.seconds / two.seconds,
    }
