"""Run streamols from a clone, on a machine that has only Python.

    python run.py fit ...    any streamols command
    python run.py test       the tests; further arguments go to pytest
    python run.py lint       ruff and mypy
    python run.py bench      the benchmarks; further arguments name suites

The first use of each installs what it needs under .venv.
"""

import hashlib
import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
ENVIRONMENT = ROOT / ".venv" / "main"
PYTHON = ENVIRONMENT / ("Scripts" if os.name == "nt" else "bin") / "python"

IN_PARALLEL = ["-n", "auto", "--maxprocesses=4", "--dist=loadfile", "--no-loadscope-reorder"]

# A task's extras, and the modules that it runs.
TASKS = {
    "test": ("test", [["pytest", *IN_PARALLEL]]),
    "lint": ("test,lint", [["ruff", "check"], ["ruff", "format", "--check"], ["mypy"]]),
    "bench": ("test", [["benchmarks"]]),
}


def install(extras: str) -> None:
    wanted = f"{ROOT}[{extras}]" if extras else str(ROOT)
    digest = hashlib.sha256((ROOT / "pyproject.toml").read_bytes() + wanted.encode()).hexdigest()
    done = ENVIRONMENT / f"installed-{digest[:16]}"
    if done.exists():
        return
    print(f"Installing into {ENVIRONMENT}; this is needed only once.", file=sys.stderr)
    if not any(ENVIRONMENT.glob("installed-*")):
        venv.create(ENVIRONMENT, with_pip=True, clear=True, symlinks=os.name != "nt")
    if subprocess.call([PYTHON, "-m", "pip", "install", "-q", "-e", wanted], stdout=sys.stderr):
        sys.exit("The installation failed; pip's message is above.")
    done.touch()


def main(arguments: list[str]) -> int:
    if not arguments or arguments[0] not in TASKS:
        install("")
        return subprocess.call([PYTHON, "-m", "streamols", *arguments])
    extras, modules = TASKS[arguments[0]]
    install(extras)
    return max(
        subprocess.call([PYTHON, "-m", *each, *arguments[1:]], cwd=ROOT) != 0 for each in modules
    )


if __name__ == "__main__":
    if sys.version_info < (3, 11):  # noqa: UP036 (this script runs before anything checks)
        sys.exit("streamols needs Python 3.11 or later.")
    sys.exit(main(sys.argv[1:]))
