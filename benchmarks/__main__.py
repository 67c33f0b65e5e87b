"""Run `python -m benchmarks [NAME]...` on an idle machine. It prints Markdown tables."""

import argparse
from importlib import import_module

SUITES = (
    "waits",
    "scale",
    "release",
    "auditing",
    "units",
    "encoding",
    "search",
    "screening",
    "fixes",
    "editing",
    "judge",
)

parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
parser.add_argument("suites", nargs="*", metavar="NAME", help=f"any of: {', '.join(SUITES)} (default: all)")
parser.add_argument("--size", type=int, action="append", help="items for `scale` (default: 1000, 100000 and 1000000)")
asked = parser.parse_args()
for suite in asked.suites or SUITES:
    if suite not in SUITES:
        parser.error(f"there is no benchmark {suite!r}")
    print(f"\n## {suite}\n", flush=True)
    import_module(f"benchmarks.{suite}").main(*[tuple(asked.size)] if suite == "scale" and asked.size else [])
