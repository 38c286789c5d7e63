"""What the linters cannot know about the shipped workflow files."""

import os
import re
import shutil
import subprocess
import sys
from itertools import pairwise
from typing import get_args

import pytest
import yaml

from bot.adapters.llm.endpoint import OWN_URL_KEY
from bot.adapters.llm.providers import PROVIDERS
from bot.adapters.secrets import alpaca_names, binance_names
from bot.core.events import Routine
from tests.support import cli

FILES = {path.name: yaml.safe_load(path.read_text()) for path in (cli.ROOT / ".github/workflows").glob("*.yml")}
ON = True  # As YAML reads the key `on`.
BROKER = {*alpaca_names("cautious"), *binance_names("cautious"), "FINNHUB_API_KEY", "SEC_USER_AGENT", "token"}
MODELS = {provider.key_name for provider in PROVIDERS.values()} - {""} | {OWN_URL_KEY}
CHAT = {"TELEGRAM_BOT_TOKEN", "TELEGRAM_CHAT_ID", "token"}
OUTREACH = CHAT | {"NOTIFY_URLS", "HEARTBEAT_URL"}


def secrets_in(part):
    """Any other use of the `secrets` context shows up as "?"."""
    uses = re.findall(r"secrets(?:\.(\w+)|\[format\('\{0\}(\w+)')?|github\.(token)", str(part).replace("\\'", "'"))
    return {"".join(use) or "?" for use in uses}


def jobs():
    """Not the one that only calls pages.yml, which tests/site covers."""
    return [(file, name, job) for file in FILES for name, job in FILES[file]["jobs"].items() if "steps" in job]


def test_each_step_gets_only_its_own_secrets():
    given = {
        (file, step.get("name")): found
        for file, _, job in jobs()
        for step in job["steps"]
        if (found := secrets_in(step))
    }
    assert given == {
        ("wake.yml", "Download the desk instead"): {"token"},
        ("pages.yml", "deploy"): {"token"},
        ("wake.yml", "listen"): CHAT,
        ("ask.yml", "evidence"): {*alpaca_names("cautious")[:2], "FINNHUB_API_KEY", "SEC_USER_AGENT"},
        ("ask.yml", "debate"): MODELS,
        ("ask.yml", "reply"): CHAT,
        ("wake.yml", "guard"): BROKER,
        ("wake.yml", "propose"): MODELS | {"REDIS_PASSWORD"},
        ("wake.yml", "store"): {"token"},
        ("wake.yml", "execute"): BROKER,
        ("wake.yml", "trade"): {*alpaca_names("cautious"), "FINNHUB_API_KEY", "SEC_USER_AGENT", "token"},
        ("wake.yml", "publish"): OUTREACH,
        ("wake.yml", "league gather"): {*alpaca_names("cautious")[:2], "SEC_USER_AGENT", "FINNHUB_API_KEY", "token"},
        ("wake.yml", "league ask"): MODELS | {"REDIS_PASSWORD"},
        ("wake.yml", "league store"): {"token"},
        ("wake.yml", "watchlist gather"): BROKER - {alpaca_names("cautious")[2], *binance_names("cautious")},
        ("wake.yml", "watchlist debate"): MODELS,
        ("wake.yml", "watchlist store"): {"token"},
        ("wake.yml", "watchlist publish"): OUTREACH - {"HEARTBEAT_URL"},
        ("pull.yml", "check"): {"token"},
        ("comment.yml", "gate"): {"token"},
        ("comment.yml", "obey"): {"token"},
        ("setup.yml", "setup"): BROKER | MODELS | OUTREACH,
    }
    assert not secrets_in([workflow | {"jobs": None} for workflow in FILES.values()])
    assert not secrets_in([job | {"steps": None} for _, _, job in jobs()])


def test_no_checkout_keeps_a_credential_and_every_job_names_its_permissions():
    assert all(workflow["permissions"] == {} for workflow in FILES.values())
    for file, name, job in jobs():
        assert job["permissions"] and job["timeout-minutes"], (file, name)
        for step in job["steps"]:
            assert "checkout" not in step.get("uses", "") or step["with"]["persist-credentials"] is False
            assert re.fullmatch(r"\./.*|.*@[0-9a-f]{40}", step.get("uses", "./"))


def test_profiles_queue_and_fail_apart_and_nothing_else_joins_their_queues():
    desk = FILES["wake.yml"]["jobs"]["desk"]
    assert desk["concurrency"] == {"group": "bullpen-profile-${{ matrix.profile }}", "queue": "max"}
    assert desk["strategy"]["fail-fast"] is False
    groups = [each["concurrency"] for each in (*FILES.values(), *(job for *_, job in jobs())) if "concurrency" in each]
    assert sum("bullpen-profile" in group["group"] for group in groups) == 1
    assert not any(group.get("queue") == "max" and group.get("cancel-in-progress") for group in groups)


def test_a_failed_step_stops_neither_the_store_nor_the_gateway_nor_the_report():
    conditions = {step.get("name"): step.get("if") for step in FILES["wake.yml"]["jobs"]["desk"]["steps"]}
    assert conditions["store"] == conditions["publish"] == "always()"
    assert conditions["execute"] == "${{ !cancelled() }}"


def test_telegram_is_read_before_each_step_that_can_order_and_can_stop_none():
    for job, readers in (("due", ["due"]), ("desk", ["guard", "execute"]), ("portfolios", ["trade"])):
        steps = FILES["wake.yml"]["jobs"][job]["steps"]
        pairs = [(step, after) for step, after in pairwise(steps) if step.get("name") == "listen"]
        assert [after["name"] for _, after in pairs] == readers
        assert all(step["continue-on-error"] and step["timeout-minutes"] <= 2 for step, _ in pairs)


def test_a_comment_reaches_a_write_token_only_through_the_gate():
    workflow = FILES["comment.yml"]
    assert workflow[ON] == {"issue_comment": {"types": ["created"]}}
    assert set(workflow["jobs"]["gate"]["permissions"].values()) == {"read"}
    assert (workflow["jobs"]["obey"]["needs"], workflow["jobs"]["obey"]["if"]) == ("gate", "needs.gate.outputs.command")


def test_a_pull_requests_code_is_checked_out_only_by_jobs_that_cannot_write():
    for file, _, job in jobs():
        if "pull_request" in FILES[file][ON] and "write" in job["permissions"].values():
            assert job["steps"][0]["with"]["ref"] == "${{ github.event.repository.default_branch }}"
    assert "memory/**" in FILES["checks.yml"][ON]["push"]["paths-ignore"]


def test_each_routine_can_be_started_by_hand():
    assert FILES["wake.yml"][ON]["workflow_dispatch"]["inputs"]["routine"]["options"] == ["any", *get_args(Routine)]


@pytest.mark.parametrize("prefix", ["", "MY_OWN_"])
def test_the_launcher_gives_a_profiles_secrets_their_real_names(tmp_path, prefix):
    python = tmp_path / "venv/bin/python"
    python.parent.mkdir(parents=True)
    python.write_text("#!/bin/sh\nenv | grep ALPACA\n")
    python.chmod(0o755)
    (tmp_path / "bin").mkdir()
    launcher = shutil.copy(cli.ROOT / ".github/actions/bullpen/bullpen.sh", tmp_path / "bin/bullpen")
    env = {"PATH": os.environ["PATH"], "SECRET_PREFIX": prefix, "OWN_ALPACA_API_KEY_ID": "a $(b) 'c'"}
    done = subprocess.run(["bash", launcher], env=env, capture_output=True, text=True, check=True)
    assert done.stdout == f"{prefix}ALPACA_API_KEY_ID=a $(b) 'c'\n"


@pytest.mark.parametrize(
    ("file", "lines", "wanted"),
    [
        ("agents.toml", "# [workers]", []),
        ("agents.toml", '[mcp]\nurl = "https://workers.example/mcp"', ["mcp"]),
        ("agents.toml", '[ Workers ]\r\n[mcp]\r\nurl = "https://a.example"', ["mcp", "workers"]),
        ("profiles/aggro.toml", "[agents.workers]", ["workers"]),
    ],
)
def test_a_desk_installs_the_extras_that_it_names_and_goes_on_if_that_fails(tmp_path, file, lines, wanted):
    cli.bullpen("init", desk := tmp_path / "desk").ok()
    with (desk / "policy" / file).open("a") as policy:
        policy.write(f"\n{lines}\n")
    (tmp_path / "bullpen").mkdir()
    (tmp_path / "bullpen/source").symlink_to(desk / ".github/bullpen")
    (tmp_path / "uv").write_text('#!/bin/bash\ncat "${@: -1}"; exit 1\n')
    (tmp_path / "uv").chmod(0o755)
    steps = yaml.safe_load((desk / ".github/actions/bullpen/action.yml").read_text())["runs"]["steps"]
    [step] = [each for each in steps if each.get("if") == "inputs.extras"]
    [given] = [each["with"] for each in FILES["wake.yml"]["jobs"]["desk"]["steps"] if "extras" in each.get("with", {})]
    env = {"PATH": f"{tmp_path}:{os.environ['PATH']}", "RUNNER_TEMP": str(tmp_path), "EXTRAS": given["extras"]}
    said = subprocess.check_output(["bash", "-eo", "pipefail", "-c", step["run"]], cwd=desk, env=env, text=True)
    assert re.findall(r"::warning::The (\w+) extra", said) == wanted
    pins = set(re.findall(r"^[\w.-]+==\S+", said, re.MULTILINE))
    assert pins <= set((cli.ROOT / "tests/requirements.txt").read_text().split()) and bool(pins) == bool(wanted)


def test_a_new_desk_carries_the_workflows_and_a_bullpen_that_runs(tmp_path):
    cli.bullpen("init", tmp_path).ok()
    for name in FILES.keys() - {"checks.yml"}:
        assert yaml.safe_load((tmp_path / ".github/workflows" / name).read_text()) == FILES[name]
    program = tmp_path / ".github/bullpen"
    assert (program / "requirements.txt").read_text() == (cli.ROOT / "requirements.txt").read_text()
    command, env = [sys.executable, "-P", "-m", "bot", "workflow", "due"], os.environ | {"PYTHONPATH": str(program)}
    done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)
    assert done.stdout == "Nothing is due.\n", done.stderr


def test_an_upgrade_replaces_the_program_and_nothing_of_the_owners(tmp_path):
    cli.bullpen("init", tmp_path).ok()
    own = ["memory/control.md", "policy/agents.toml", ".github/workflows/mine.yml"]
    stale = [".github/bullpen/bot/gone.py", ".github/workflows/wake.yml"]
    for path in (*own, *stale):
        (tmp_path / path).write_text("old")
    cli.bullpen("init", tmp_path, "--upgrade").ok()
    assert all((tmp_path / path).read_text() == "old" for path in own)
    assert not (tmp_path / stale[0]).exists() and (tmp_path / stale[1]).read_text() != "old"
    assert cli.bullpen("init", cli.ROOT, "--upgrade").code == 2
