"""Wall time and peak memory of whole processes."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import median

BULLPEN = (sys.executable, "-P", "-m", "bot")


@dataclass(frozen=True)
class Run:
    seconds: float
    mebibytes: float
    output: str


@dataclass(frozen=True)
class Row:
    work: str
    ours: str
    reference: str
    goal: str
    met: bool


def timed(command: Sequence[object], env: dict[str, str] | None = None) -> Run:
    with tempfile.TemporaryFile("w+") as output:
        start = time.perf_counter()
        child = subprocess.Popen(list(map(str, command)), stdout=output, env={**os.environ, **(env or {})})
        _, status, usage = os.wait4(child.pid, 0)
        seconds = time.perf_counter() - start
        child.returncode = os.waitstatus_to_exitcode(status)
        output.seek(0)
        if child.returncode:
            raise SystemExit(f"{' '.join(map(str, command))} exited with {child.returncode}:\n{output.read()}")
        return Run(seconds, usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10), output.read())


def paired(jobs: Sequence[Callable[[], Run]], repeats: int) -> list[Run]:
    """Each job's median time and highest memory. The jobs take turns, so a busy moment hurts them alike."""
    rounds = [[job() for job in jobs] for _ in range(repeats)]
    return [
        Run(median(run.seconds for run in runs), max(run.mebibytes for run in runs), runs[-1].output)
        for runs in zip(*rounds, strict=True)
    ]
