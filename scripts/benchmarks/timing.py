"""Wall time, CPU time and peak memory of whole processes."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median

BULLPEN = (sys.executable, "-P", "-m", "bot")
STOPWATCH = (sys.executable, "-P", Path(__file__).with_name("stopwatch.py"))


@dataclass(frozen=True)
class Run:
    seconds: float
    cpu_seconds: float
    mebibytes: float
    output: str

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s ({self.cpu_seconds:.2f} s of CPU)"


@dataclass(frozen=True)
class Row:
    work: str
    ours: str
    reference: str = ""
    goal: str = ""
    met: bool | None = None


def peer_python(name: str) -> Path:
    """In the environment that scripts/bench makes for that peer."""
    return Path(__file__).parents[2] / ".venv/tools" / name / "bin/python"


def timed(command: Sequence[object], env: dict[str, str] | None = None) -> Run:
    with tempfile.NamedTemporaryFile("r") as figures:
        whole = list(map(str, (*STOPWATCH, figures.name, *command)))
        done = subprocess.run(whole, env=os.environ | (env or {}), text=True, capture_output=True)
        if done.returncode:
            sys.exit(f"{' '.join(map(str, command))} exited with {done.returncode}:\n{done.stdout}{done.stderr}")
        return Run(*map(float, figures.read().split()), done.stdout)


def timed_on(desk, *arguments: object, clone: Path | None = None) -> Run:
    """A command on a LiveDesk. The clone is made before the timing starts."""
    command = [*BULLPEN, *arguments, "--desk", clone or desk.fresh_clone()]
    with desk.real_time():
        return timed(command, desk.proxy.env | desk.secrets())


def typical(runs: Sequence[Run]) -> Run:
    """The median times and the highest memory."""
    seconds, cpu_seconds = median(run.seconds for run in runs), median(run.cpu_seconds for run in runs)
    return Run(seconds, cpu_seconds, max(run.mebibytes for run in runs), runs[-1].output)


def paired(jobs: Sequence[Callable[[], Run]], repeats: int) -> list[Run]:
    """Each job's typical run. The jobs take turns, so a busy moment hurts them alike."""
    rounds = [[job() for job in jobs] for _ in range(repeats)]
    return [typical(runs) for runs in zip(*rounds, strict=True)]
