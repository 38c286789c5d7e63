"""Real processes, really killed and suspended."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.adapters.stores.desk import LEDGER
from tests.support.git import git


@pytest.fixture
def start():
    started = []

    def launch(clone, name, action="finish", ahead_s=0):
        command = [sys.executable, "-m", "tests.adapters.stores.runner", clone, name, str(ahead_s), action]
        started.append(subprocess.Popen(command, cwd=Path(__file__).parents[3], stdout=subprocess.PIPE, text=True))
        return started[-1]

    yield launch
    for process in started:
        process.kill()
        process.communicate()


def outcome(process):
    return process.communicate(timeout=120)[0].strip() or process.returncode


def test_racing_runs_each_build_on_the_last(hub, start):
    clones = [hub.clone() for _ in range(4)]
    runs = [start(clone, f"run{number}") for number, clone in enumerate([*clones, *clones[:2]])]
    assert [outcome(run) for run in runs] == [0] * 6
    lines = [line.split() for line in hub.read(LEDGER).splitlines()[1:]]
    assert [int(count) for count, _ in lines] == [1, 2, 3, 4, 5, 6]
    assert len({name for _, name in lines}) == 6


def test_a_killed_holder_is_followed_at_once_from_its_clone_and_after_expiry_from_others(hub, start):
    clone = hub.clone()
    assert outcome(start(clone, "killed", "SIGKILL")) == -signal.SIGKILL
    assert outcome(start(clone, "heir")) == 0
    assert outcome(start(clone, "superseded", "SIGKILL")) == -signal.SIGKILL
    rivals = [start(hub.clone(), "rival", ahead_s=301) for _ in range(2)]
    assert [outcome(run) for run in rivals] == [0, 0]
    assert outcome(start(clone, "last", ahead_s=301)) == 0
    assert hub.read(LEDGER) == "0\n1 killed\n2 heir\n3 rival\n4 rival\n5 last\n"
    assert git(clone, "status", "--porcelain") == ""


def test_a_holder_that_wakes_after_its_expiry_pushes_nothing(hub, start):
    sleeper = start(hub.clone(), "sleeper", "SIGSTOP")
    os.waitpid(sleeper.pid, os.WUNTRACED)
    assert outcome(start(hub.clone(), "successor", ahead_s=301)) == 0
    sleeper.send_signal(signal.SIGCONT)
    assert outcome(sleeper) == "LeaseLost"
    assert hub.read(LEDGER) == "0\n1 successor\n"
