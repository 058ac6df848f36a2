"""A row of results, and running a peer in its own environment."""

import os
import subprocess
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

ROOT = Path(__file__).parent.parent

# polars-online needs Python 3.12, and polars-ols an old polars.
_ENVIRONMENTS = {
    "current": ["polars-ds", "polars-online", "pyfixest", "pyarrow"],
    "old": ["polars-ols", "polars==1.9.0", "numpy"],
}


@dataclass
class Result:
    """One row of the table. Less is better, and `target` is the ratio that peer / ours must reach.

    A row with a `limit` has no peer: `ours` must not pass it.
    """

    work: str
    ours: float
    peers: Mapping[str, float] = field(default_factory=dict)
    target: float | None = None
    unit: str = "ns/row"
    limit: float | None = None

    def line(self) -> str:
        peer = ratio = goal = ""
        if self.peers:
            name = min(self.peers, key=self.peers.__getitem__)
            peer, ratio = (
                f"{name}: {_figure(self.peers[name])}",
                f"{self.peers[name] / self.ours:.2f}x",
            )
            if self.target:
                met = self.peers[name] / self.ours >= self.target
                goal = f"{self.target:.3g}x, {'met' if met else '**missed**'}"
        if self.limit:
            goal = f"at most {self.limit:,g}, {'met' if self.ours <= self.limit else '**missed**'}"
        return f"| {self.work} | {_figure(self.ours)} {self.unit} | {peer} | {ratio} | {goal} |"


def _figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


@cache
def _peer_python(environment: str) -> Path:
    folder = ROOT / ".venv" / f"peers-{environment}"
    python = folder / ("Scripts" if os.name == "nt" else "bin") / "python"
    if not (folder / "ready").exists():
        subprocess.run(
            [os.environ.get("PEER_PYTHON", sys.executable), "-m", "venv", "--clear", folder],
            check=True,
        )
        subprocess.run(
            [python, "-m", "pip", "install", "-q", *_ENVIRONMENTS[environment]], check=True
        )
        (folder / "ready").touch()
    return python


def peer_nanoseconds(name: str, rows: int, *sizes: int) -> float:
    """A function of `peers`, timed per row."""
    python = _peer_python("old" if name.startswith("polars_ols") else "current")
    command = [python, "-m", "benchmarks.peers", name, *map(str, (rows, *sizes))]
    return float(subprocess.check_output(command, cwd=ROOT).split()[-1]) / rows * 1e9


def python_output(code: str, **environment: str) -> str:
    """What some code prints in a fresh process."""
    command = [sys.executable, "-c", code]
    return subprocess.check_output(command, cwd=ROOT, env=os.environ | environment, text=True)
