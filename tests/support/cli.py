"""Runs `bullpen` as a user does: in this process for speed, or as a process of its own."""

import io
import json
import os
import subprocess
import sys
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass
from pathlib import Path

from bot.cli.main import execute

ROOT = Path(__file__).parents[2]


@dataclass
class Ran:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    def ok(self):
        assert self.code == 0, self.out + self.err
        return self


def bullpen(*arguments):
    out, err = io.StringIO(), io.StringIO()
    with redirect_stdout(out), redirect_stderr(err):
        code = execute([str(argument) for argument in arguments])
    return Ran(code, out.getvalue(), err.getvalue())


def start(*arguments, env=None, cwd=None):
    command = [sys.executable, "-P", "-m", "bot", *map(str, arguments)]
    env = {**os.environ, "PYTHONPATH": str(ROOT), **(env or {})}
    return subprocess.Popen(command, env=env, cwd=cwd, text=True, stdout=subprocess.PIPE, stderr=subprocess.PIPE)


def process(*arguments, env=None, cwd=None):
    with start(*arguments, env=env, cwd=cwd) as child:
        out, err = child.communicate()
    return Ran(child.returncode, out, err)


def new_desk(folder, switch="ACTIVE"):
    bullpen("init", folder, "--no-workflows").ok()
    set_control(folder, f"STATUS: {switch}")
    return folder


def set_control(desk, *lines):
    (desk / "memory" / "control.md").write_text("\n".join(lines) + "\n")


def events(desk, profile="cautious", kind=None):
    """The ledger's events as plain JSON, oldest first."""
    files = sorted((desk / "memory" / profile / "ledger").glob("*.jsonl"))
    found = [json.loads(line)["event"] for file in files for line in file.read_text().splitlines()]
    return [event for event in found if kind in (None, event["type"])]
