"""The commands that no other part times, on a small input and on ten times as much.

The small desk has traded 20 synthetic symbols for a year. One large desk has ten years, and the other 200 symbols.
`setup` and the workflow's steps for pull requests and comments wait on GitHub, and are not timed.
"""

import json
import shutil
import tempfile
from collections.abc import Iterator
from datetime import date
from functools import partial
from pathlib import Path

from bot.simulation.synthetic import write_market
from scripts.benchmarks.timing import BULLPEN, Row, Run, paired, timed, timed_on
from tests.support.cli import set_control
from tests.support.git import Hub
from tests.support.live_desk import LiveDesk
from tests.support.proxy import Proxy

LAST_CLOSE, TODAY = date(2025, 6, 20), date(2025, 6, 23)  # A Monday, when the week's new positions are unused.
SIZES = {"small": (20, 1), "ten years": (20, 10), "200 symbols": (200, 1)}
ON_PRICES = f"--profile aggro --data {{data}} --now {TODAY}T"
ON_A_DESK = (
    f"run {ON_PRICES}09:35",
    f"propose {ON_PRICES}08:30",
    f"briefing {ON_PRICES}08:30",
    f"plan submit {{desk}}/answer.json {ON_PRICES}08:30",
    f"trade reconcile {ON_PRICES}09:35",
    f"broker positions {ON_PRICES}09:35",
    "research validate --profile aggro",
    "ledger show --profile aggro",
    "ledger verify --profile aggro",
    "score",
    "site --out {out}",
    "preview",
    "halt",
    "pin",
    "data show {data}/daily/SYN01.csv",
    "backtest --data {data} --profile aggro --out {out}",
)
# Commands that read no desk, each with a size and ten times that.
ALONE = {"init {out}": (), "demo --out {out} --shadows": (10, 100), "drill --seeds": (3, 30)}
ON_THE_BROKER = ("doctor --profile cautious", "data fetch --out {out}")


def prepare(home: Path, symbols: int, years: int) -> Path:
    """A desk under git that holds this morning's briefing, and an outside agent's answer to it."""
    data, desk = home / "data", home / "desk"
    write_market(data, first := TODAY.replace(year=TODAY.year - years), TODAY, symbols, seed=11)
    timed(
        [*BULLPEN, "backtest", "--data", data, "--profile", "aggro", "--from", first, "--to", LAST_CLOSE, "--out", desk]
    )
    morning = [*f"{ON_PRICES}08:20".format(data=data).split(), "--desk", desk, "--json"]
    set_control(desk, "STATUS: ACTIVE", "QUERY: How is it going?")  # So that there is a briefing on any day.
    agents = (file := desk / "policy/agents.toml").read_text()
    file.write_text('version = 1\nprovider = "outside"\n')
    timed([*BULLPEN, "run", *morning])
    file.write_text(agents)
    briefing = json.loads(timed([*BULLPEN, "briefing", *morning]).output)["briefing"]["packet_id"]
    (desk / "answer.json").write_text(json.dumps({"version": 1, "briefing": briefing, "agent": "benchmark"}))
    Hub(home, desk)
    timed(["git", "-C", desk, "remote", "remove", "origin"])  # Each run must start from the same state.
    return home


def once(command: str, home: Path) -> Run:
    with tempfile.TemporaryDirectory(dir=home) as folder:
        places = {"data": home / "data", "desk": Path(folder, "desk"), "out": Path(folder, "out")}
        if command in ON_A_DESK:
            shutil.copytree(home / "desk", places["desk"])
        return timed([*BULLPEN, *(word.format(**places) for word in command.split()), "--desk", places["desk"]])


def once_live(command: str, desk: LiveDesk) -> Run:
    with tempfile.TemporaryDirectory() as out:
        return timed_on(desk, *(word.format(out=out) for word in command.split()))


def row(command: str, labels: list[str], runs: list[Run]) -> Row:
    name = " ".join(word for word in command.split()[:2] if word.isalpha())
    small, *large = (f"{label}: {run}" for label, run in zip(labels, runs, strict=True))
    return Row(f"`{name}`", "; ".join(large) or small, small if large else "")


def measure(market: Path | None, scratch: Path, repeats: int) -> Iterator[Row]:
    homes = [prepare(scratch / str(number), *size) for number, size in enumerate(SIZES.values())]
    for command in ON_A_DESK:
        yield row(command, list(SIZES), paired([partial(once, command, home) for home in homes], repeats))
    for command, sizes in ALONE.items():
        commands = {f"{command.split()[-1]} {size}": f"{command} {size}" for size in sizes} or {"any": command}
        yield row(command, list(commands), paired([partial(once, c, scratch) for c in commands.values()], repeats))
    symbols = [f"S{first}{second}" for first in "ABCDEFGHIJ" for second in "ABCDEFGHIJ"]
    with Proxy() as one, Proxy() as other:
        desks = [
            LiveDesk(scratch / f"live-{count}", proxy, rising=symbols[:count], falling=())
            for count, proxy in ((10, one), (100, other))
        ]
        for command in ON_THE_BROKER:
            runs = paired([partial(once_live, command, desk) for desk in desks], repeats)
            yield row(command, ["10 symbols", "100 symbols"], runs)
