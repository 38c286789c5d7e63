"""Whatever a file holds, a reader gives a result or BadInput."""

import os
import subprocess
import sys
from contextlib import suppress
from datetime import date

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from bot.adapters.files.folder import load_dataset
from bot.adapters.files.policy import TEMPLATE, check_desk
from bot.core.dates import Dates
from bot.core.errors import BadInput
from bot.core.text import Unreadable

FOLDER = {
    "KO.csv": "date,open,high,low,close,volume,divCash,splitFactor\n"
    "2025-03-12,40,41,39,40.123,100,0,1\n2025-03-13,10,11,9,10,100,0.1,4\n",
    "basis.txt": "prices: as traded\n",
    "sectors.csv": "symbol,name,sector,kind\nKO,Coke,Energy,stock\n",
    "earnings.csv": "symbol,date\nKO,3/13/2025\n",
    "splits.csv": "symbol,ex_date,ratio\nKO,2025-03-13,4:1\n",
    "dividends.csv": "symbol,ex_date,amount\nKO,2025-03-13,0.25\n",
    "news.jsonl": '{"symbol": "KO", "date": "2025-03-12", "headline": "Up"}\n',
}
DESK = {
    "policy/profiles/aggro.toml": (TEMPLATE / "policy/profiles/aggro.toml").read_text(),
    "policy/agents.toml": 'version = 1\nprovider = "auto"\nanalysts = ["news"]\nrounds = 2\nexit_move = 1.5\n',
    "policy/instruments.csv": FOLDER["sectors.csv"],
    "policy/earnings.csv": "symbol,date,source,verified_at\nKO,2027-01-28,https://a.com,2027-01-02T10:00:00+01:00\n",
    "memory/control.md": "STATUS: ACTIVE\nACK: aggro X-1\nRESET_HIGH_WATER: aggro 2027-01-31\n",
}
PIECES = st.one_of(
    st.sampled_from([*"\n\r\0\"',;.:=#%[]{}\\-0 ", "nan", "inf", "e999", "e-999", "9" * 30, '"""', "```", "\\ud800"]),
    st.text(max_size=4),
).map(str.encode) | st.binary(max_size=3)
EDITS = st.lists(st.tuples(st.integers(0, 2000), st.integers(0, 8), PIECES), min_size=1, max_size=4)
quickly = settings(max_examples=60, suppress_health_check=[HealthCheck.function_scoped_fixture])


def damaged(text, edits):
    content = text.encode()
    for place, removed, piece in edits:
        start = place % (len(content) + 1)
        content = content[:start] + piece + content[start + removed :]
    return content


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", FOLDER)
@quickly
@given(edits=EDITS)
def test_a_damaged_data_file_is_refused_or_gives_possible_prices(tmp_path, name, edits):
    for other, text in FOLDER.items():
        (tmp_path / other).write_bytes(damaged(text, edits if other == name else []))
    with suppress(BadInput):
        bars = load_dataset(tmp_path).bars["KO"]
        assert ((bars.low > 0) & (bars.low <= bars.high) & (bars.volume >= 0)).all()
        assert bars.days.tolist() == sorted(set(bars.days))


@pytest.mark.parametrize("name", DESK)
@quickly
@given(edits=EDITS)
def test_a_damaged_desk_file_loads_or_is_blamed_with_a_remedy(root, name, edits):
    (root / name).write_bytes(damaged(DESK[name], edits))
    policy, problems = check_desk(root)
    assert policy or problems
    assert all(problem.file == name and problem.remedy for problem in problems)


@given(day=st.dates(date(1900, 1, 1), date(2199, 12, 31)))
def test_a_date_is_read_rightly_or_not_at_all(day):
    for form in ("%Y%m%d", "%Y/%m/%d", "%d %B %Y", "%a, %b %d, %Y"):
        assert Dates(()).day(day.strftime(form)) == day
    for form, other in (("%d/%m/%Y", "31/01/2024"), ("%m/%d/%Y", "01/31/2024")):
        assert Dates([other]).day(day.strftime(form)) == day
        with suppress(Unreadable):
            assert Dates(()).day(day.strftime(form)) == day


HEADER = "date,open,high,low,close\n"
TOO_MUCH = {
    "table bytes": ("splits.csv", lambda: "x" * 10_000_001, "over 10,000,000 bytes"),
    "price lines": ("KO.csv", lambda: HEADER + "\n" * 9_000_000, "over 3,000,000 lines"),
    "columns": ("KO.csv", lambda: HEADER.rstrip() + ",x" * 300, "over 200 columns"),
    "cells": ("KO.csv", lambda: HEADER + "," * 9_000_000, "too long"),
    "mistakes": ("KO.csv", lambda: HEADER + "a,b,c,d,e\n" * 49_000, "stopped after 100 mistakes"),
    "table lines": ("splits.csv", lambda: "\n" * 9_000_000, "over 200,000 lines"),
    "json nesting": ("news.jsonl", lambda: '{"x":' + "[" * 1_000_000, "not a headline"),
    "toml bytes": ("policy/agents.toml", lambda: "#" * 64_001, "over 64,000 bytes"),
    "toml lists": ("policy/agents.toml", lambda: "x = " + "[" * 60_000, "nest over"),
    "toml keys": ("policy/agents.toml", lambda: "a." * 30_000 + "a = 1", "nest over"),
    "toml tables": ("policy/agents.toml", lambda: "a." * 11 + "a = 1", "nest over"),
    "toml digits": ("policy/agents.toml", lambda: "x = " + "9" * 60_000, "too large"),
}
UNDER_CAPS = """
import pathlib, resource, sys
from bot.adapters.files import folder, policy
resource.setrlimit(resource.RLIMIT_AS, (600 << 20, 600 << 20))
resource.setrlimit(resource.RLIMIT_CPU, (30, 30))
for root in map(pathlib.Path, sys.argv[1:]):
    try:
        (policy.load_policy if (root / "policy").exists() else folder.load_dataset)(root)
    except folder.BadInput as error:
        print(repr(str(error)))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="the caps are Linux's")
def test_input_past_a_limit_is_refused_under_caps_on_memory_and_time(tmp_path):
    for case, (name, content, _) in TOO_MUCH.items():
        (tmp_path / case / name).parent.mkdir(parents=True)
        (tmp_path / case / "KO.csv").write_text("# prices: as traded\n" + FOLDER["KO.csv"])
        (tmp_path / case / name).write_text(content())
    command = [sys.executable, "-c", UNDER_CAPS, *(tmp_path / case for case in TOO_MUCH)]
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    run = subprocess.run(command, capture_output=True, text=True, cwd=TEMPLATE.parents[1], env=environment)
    assert run.stderr == ""
    for message, (_, _, cause) in zip(run.stdout.splitlines(), TOO_MUCH.values(), strict=True):
        assert cause in message
