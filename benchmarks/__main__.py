"""Run `python -m benchmarks [NAME]...` on an idle machine. It prints Markdown tables."""

import argparse
from importlib import import_module

SUITES = ("encoding", "likelihood", "search", "editing")

parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
parser.add_argument("suites", nargs="*", metavar="NAME", help=f"any of: {', '.join(SUITES)} (default: all)")
for suite in parser.parse_args().suites or SUITES:
    if suite not in SUITES:
        parser.error(f"there is no benchmark {suite!r}")
    print(f"\n## {suite}\n", flush=True)
    import_module(f"benchmarks.{suite}").main()
