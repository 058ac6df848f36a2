"""Run the named suites, or all of them, and print a Markdown table for each."""

import os
import subprocess
import sys
from importlib import import_module

SUITES = (
    "digits",
    "batch",
    "events",
    "formulas",
    "paths",
    "groups",
    "errors",
    "beam",
    "cli",
    "startup",
    "shapes",
    "growth",
    "refusals",
    "soak",
)

for setting in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):  # they would slow the peers
    os.environ.pop(setting, None)
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed package has its bytecode

if unknown := set(sys.argv[1:]) - set(SUITES):
    sys.exit(f"no suite called {', '.join(unknown)}; there are {', '.join(SUITES)}")

if len(sys.argv) == 2:
    module = import_module(f"benchmarks.{sys.argv[1]}")
    print(f"\n### {str(module.__doc__).splitlines()[0].rstrip('.')}\n")
    print("| Work | streamols | Fastest peer | Ratio | Target |\n| --- | --- | --- | --- | --- |")
    for result in module.results():
        print(result.line(), flush=True)
else:
    # Each suite gets a process of its own: children inherit their parent's peak memory.
    for suite in sys.argv[1:] or SUITES:
        subprocess.run([sys.executable, "-m", "benchmarks", suite], check=True)
