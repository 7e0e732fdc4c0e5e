"""`make bench`, or `make bench ONLY="small large"`."""

import sys
from importlib import import_module

BENCHMARKS = ("small", "adapter", "large", "model", "scaling", "report", "parallel")


def main(names: list[str]) -> None:
    if unknown := set(names) - set(BENCHMARKS):
        sys.exit(f"no benchmark {', '.join(unknown)}: choose from {', '.join(BENCHMARKS)}")
    for name in names or BENCHMARKS:
        module = import_module(f"benchmarks.{name}")
        print(f"{name}: {(module.__doc__ or '').splitlines()[0]}", flush=True)
        for label, figure in module.measure().items():
            print(f"  {label:52}{figure:14,.2f}", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
