"""Runs a desk's workflow files under `act`, on this host and with no network but the loopback stand-ins."""

import json
import os
import re
import shutil
import subprocess
import time
from collections import defaultdict
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import count
from pathlib import Path

from tests.support.forge_events import REPOSITORY_FIELDS
from tests.support.git import git
from tests.support.git_https import URL, serve_git
from tests.support.github import ACTIONS_TOKEN, ID_TOKEN_ENV, REPOSITORY

STAND_INS = Path(__file__).parent / "act"
OFFLINE = (
    *("-P", "ubuntu-24.04=-self-hosted", "--action-offline-mode", "--no-cache-server"),
    *("--container-daemon-socket", "-", "--artifact-server-addr", "127.0.0.1", "--cache-server-addr", "127.0.0.1"),
)


@dataclass
class Run:
    jobs: dict  # The name of each job that ran, and its result.
    processes: list  # What each `bullpen` was given: its arguments, environment and git configuration.
    seconds: float
    log: Path
    job_seconds: dict  # From each job's first line to its last.

    @property
    def green(self):
        return set(self.jobs.values()) <= {"success"}


class Runner:
    def __init__(self, folder, live, github):
        self.folder, self.live, self.secrets, self.runs = folder, live, {}, []
        self._numbers = count(1)
        self.pages = folder / "pages"  # Making this folder switches Pages on.
        self._uv_cache = subprocess.run(["uv", "cache", "dir"], capture_output=True, text=True).stdout.strip()
        serve_git(live.proxy, live.hub)
        github.on_deploy = self._publish

    def _publish(self, run_number):
        (artifact,) = self.folder.glob(f"run-{run_number:02}-*/github-pages")
        shutil.copytree(artifact, self.pages, dirs_exist_ok=True)

    def run(self, workflow, event_name, event=None, sha=None):
        home = self.folder / f"run-{next(self._numbers):02}-{workflow.removesuffix('.yml')}"
        home.mkdir()
        desk = self.live.hub.clone()
        git(desk, "remote", "set-url", "origin", URL)
        file = desk / ".github" / "workflows" / workflow
        file.write_text(re.sub(r" *queue: max\n", "", file.read_text()))  # act does not know this key.
        (home / "event.json").write_text(json.dumps({"ref": "refs/heads/main"} | REPOSITORY_FIELDS | (event or {})))
        (home / "processes").touch()
        secrets = self.secrets | {"GITHUB_TOKEN": ACTIONS_TOKEN}
        options = [
            *(("--local-repository", each) for each in _stand_ins(desk)),
            *(("--secret", f"{name}={value}") for name, value in secrets.items()),
            *(("--env", f"{name}={value}") for name, value in self._context(sha).items()),
        ]
        command = ["act", event_name, "-W", file, "-e", home / "event.json", "--json", *OFFLINE, *sum(options, ())]
        started, env = time.monotonic(), self._environment(home)
        with self.live.real_time():
            done = subprocess.run(command, cwd=desk, env=env, text=True, capture_output=True, stdin=subprocess.DEVNULL)
        self.runs.append(run := _read(home, done, time.monotonic() - started))
        return run

    def _context(self, sha):
        return {"GITHUB_REPOSITORY": REPOSITORY, "SHA_REF": sha or self.live.hub.head()} | ID_TOKEN_ENV

    def _environment(self, home):
        """Nothing of the caller's but the PATH, so that no real key can come along."""
        proxy, offset = self.live.proxy, self.live.now() - datetime.now(UTC)
        return proxy.env | {
            "PATH": os.environ["PATH"],
            "HOME": str(home),
            "ACT_DISABLE_VERSION_CHECK": "1",
            "GIT_SSL_CAINFO": str(proxy.ca_file),
            "UV_OFFLINE": "1",
            "UV_CACHE_DIR": self._uv_cache,
            "PYTHONPATH": str(STAND_INS / "site"),
            "REHEARSAL_OFFSET_S": str(offset.total_seconds()),
            "REHEARSAL_ARTIFACTS": str(home),
            "REHEARSAL_RUN": str(int(home.name.split("-")[1])),
            "CURL_CA_BUNDLE": str(proxy.ca_file),
            "REHEARSAL_PAGES": str(self.pages),
            "REHEARSAL_PROCESSES": str(home / "processes"),
        }


def _stand_ins(desk):
    text = "".join(path.read_text() for path in desk.glob(".github/[wa]*/**/*.yml"))
    pins = set(re.findall(r"uses: (\S+/([\w-]+)@\w+)", text))
    return [f"{pin}={STAND_INS / name}" for pin, name in pins if (STAND_INS / name).is_dir()]


def _read(home, done, seconds):
    lines = (done.stdout + done.stderr).splitlines()
    records = [json.loads(line) if line.startswith("{") else {"msg": line} for line in lines]
    log = home / "log.txt"
    log.write_text("".join(f"[{each.get('job', '').strip()}] {each['msg'].rstrip()}\n" for each in records))
    results = {each["job"].strip().partition("/")[2]: each["jobResult"] for each in records if "jobResult" in each}
    jobs = {name: result for name, result in results.items() if result != "skipped"}
    # act keeps one result for a whole matrix, so a job that ends after a failed one is called failed too.
    stumbled = {each["job"].strip().partition("/")[2] for each in records if each.get("stepResult") == "failure"}
    legs = {each["job"].strip().partition("/")[2] for each in records if each.get("matrix")}
    if legs & stumbled:
        jobs |= dict.fromkeys(legs - stumbled, "success")
    if done.returncode and "failure" not in jobs.values():
        jobs["act"] = "failure"
    times = defaultdict(list)
    for each in (each for each in records if "job" in each):
        times[each["job"].strip().partition("/")[2]].append(datetime.fromisoformat(each["time"]))
    job_seconds = {name: (max(own) - min(own)).total_seconds() for name, own in times.items()}
    processes = [json.loads(line) for line in (home / "processes").read_text().splitlines()]
    return Run(jobs, processes, seconds, log, job_seconds)
