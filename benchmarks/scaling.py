"""What ten times the cases cost in time and in the controller's memory."""

from benchmarks.process import suite


def measure() -> dict[str, float]:
    few, many = (suite("--backend=torch", "--docs=9.1.0", "-n1", f"--shard=1/{parts}") for parts in (55, 5))
    return {
        "cases in the larger run": many.cases,
        "ratio of cases": many.cases / few.cases,
        "ratio of time": many.seconds / few.seconds,
        "ratio of the controller's memory": many.peak_bytes / few.peak_bytes,
    }
