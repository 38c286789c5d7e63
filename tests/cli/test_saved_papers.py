"""Notes, pins and JSON documents as editors save them, and past their limits."""

import json
import os

import pytest

from tests.support import cli

PROPOSAL = {"version": 1, "status": "DRAFT", "day": "2027-01-14"}
PROPOSAL |= dict.fromkeys(("author", "title", "change", "evidence", "test", "rollback"), "Zoë")
PINS, NOTE, PROPOSED = "memory/reference/pins.toml", "memory/reference/evidence.md", "memory/aggro/proposals/x.json"


@pytest.fixture
def desk(tmp_path):
    (cli.new_desk(tmp_path) / PROPOSED).parent.mkdir(parents=True)
    (tmp_path / PROPOSED).write_text(json.dumps(PROPOSAL, indent=1))
    return tmp_path


def test_utf_16_and_trailing_spaces_change_nothing(desk):
    for file in (desk / PINS, desk / NOTE, desk / PROPOSED):
        file.write_text(file.read_text().replace("\n", "  \r\n"), encoding="utf-16")
    assert cli.bullpen("check", "--desk", desk, "--json").ok().json["problems"] == []


@pytest.mark.parametrize(
    ("path", "text", "message"),
    [
        (PINS, "a = " + "[" * 5000, "the pins cannot be read"),
        (PINS, "a." * 30_000 + "b = 1", "over the limit of 8,000 bytes"),
        (PROPOSED, f"```json\n{json.dumps(PROPOSAL)}\n```", "Remove the ``` lines"),
        (PROPOSED, json.dumps(dict.fromkeys(range(1001))), "over the limit of 1,000 keys"),
    ],
    ids=["deep", "long", "fenced", "wide"],
)
def test_a_file_that_cannot_be_read_is_named_with_its_cause(desk, path, text, message):
    (desk / path).write_text(text)
    ran = cli.bullpen("check", "--desk", desk)
    assert ran.code == 2
    assert path in ran.err and message in ran.err


@pytest.mark.parametrize("path", [PINS, NOTE, PROPOSED])
def test_a_huge_file_is_refused_unread(desk, path):
    os.truncate(desk / path, 2**28)
    assert f"{path}: the file is over 104,857,600 bytes" in cli.bullpen("check", "--desk", desk).err
