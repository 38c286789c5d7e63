import json
import os
import subprocess
from dataclasses import dataclass

import pytest

from tests.support.forge_events import comment_event, pull_event, push_branch
from tests.support.github import BOT, ID_TOKEN_ENV, GitHub


@dataclass
class Actions:
    """Runs a workflow's `bullpen` steps in this process, each on a checkout of main and with only the job's token."""

    live: object
    github: GitHub
    folder: object

    def step(self, *arguments, event=None, sha="", env=None):
        files = {name: self.folder / name for name in ("GITHUB_EVENT_PATH", "GITHUB_OUTPUT", "GITHUB_STEP_SUMMARY")}
        for file in files.values():
            file.write_text("")
        files["GITHUB_EVENT_PATH"].write_text(json.dumps(event))
        with pytest.MonkeyPatch.context() as patch:
            for name, value in (self.github.env | files | {"GITHUB_SHA": sha} | (env or {})).items():
                patch.setenv(name, str(value))
            ran = self.live.bullpen("workflow", *arguments, clone=self.live.hub.checkout(), keys=False)
        ran.outputs = dict(line.split("=", 1) for line in files["GITHUB_OUTPUT"].read_text().splitlines())
        ran.summary = files["GITHUB_STEP_SUMMARY"].read_text()
        return ran

    def shell(self, step, folder, env):
        """A `run` step of a workflow file, as a runner starts it."""
        proxy = self.live.proxy
        runner = {"PATH": os.environ["PATH"], "CURL_CA_BUNDLE": proxy.ca_file, "GITHUB_OUTPUT": os.devnull}
        env = runner | proxy.env | self.github.env | ID_TOKEN_ENV | env
        return subprocess.run(["bash", "-e", "-c", step["run"]], cwd=folder, env=env)

    def propose(self, files, branch="change", login="owner", **how):
        push_branch(self.live.hub, branch, files)
        return self.github.open_pull(login, branch, **how)["number"]

    def check(self, number):
        event, sha = pull_event(self.github, number)
        return self.step("pull", event=event, sha=sha)

    def comment(self, number, body, login="owner"):
        """Both jobs of the comment workflow. Returns the bot's last word there."""
        event = comment_event(self.github, number, login, body)
        if self.step("gate", event=event).ok().outputs:
            self.step("obey", event=event).ok()
        return "".join(self.said(number)[-1:])

    def said(self, number):
        return [each["body"] for each in self.github.comments_on(number) if each["user"]["login"] == BOT]


@pytest.fixture
def actions(live, proxy, tmp_path):
    return Actions(live, GitHub(proxy, live.hub, live.now), tmp_path)
