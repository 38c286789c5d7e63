"""The backtest beside backtrader, on the same files."""

import json
import shutil
import sys
import tempfile
from datetime import date
from functools import partial
from pathlib import Path

import bot
from bot.simulation.synthetic import write_market
from scripts.benchmarks.timing import BULLPEN, Row, Run, paired, timed

PEER = Path(__file__).with_name("peer_backtrader.py")
STOCKS = "AAPL AMGN AMZN AXP BA CAT CRM GS HD HON IBM JNJ JPM MCD MSFT PG SHW TRV UNH V"
TRAILS, POSITIONS = "6,8,10,12,15,20", "3,4,5,6"
FIRST, LAST = date(2016, 1, 1), date(2025, 12, 31)


def twenty_stocks(market: Path | None, scratch: Path) -> Path:
    """Both sides get files cut to the ten years, so neither reads a bar that the other does not."""
    folder = scratch / "twenty"
    if market is None:
        return synthetic(folder, 20)
    (folder / "daily").mkdir(parents=True)
    for symbol in (*STOCKS.split(), "SPY"):
        header, *rows = (market / "daily" / f"{symbol}.csv").read_text().splitlines()
        rows = [row for row in rows if str(FIRST) <= row[:10] <= str(LAST)]
        (folder / "daily" / f"{symbol}.csv").write_text("\n".join([header, *rows]) + "\n")
    for name in ("sectors.csv", "earnings.csv", "dividends.csv"):
        shutil.copyfile(market / name, folder / name)
    return folder


def synthetic(folder: Path, symbols: int) -> Path:
    write_market(folder, FIRST, LAST, symbols, seed=8)
    return folder


def beside_peer(work: str, data: Path, scratch: Path, repeats: int, speedup: int, most_mib: int) -> list[Row]:
    def ours(profile: str) -> Run:
        with tempfile.TemporaryDirectory(dir=scratch) as out:
            return timed([*BULLPEN, "backtest", "--data", data, "--profile", profile, "--out", out, "--json"])

    profiles = ("cautious", "aggro")
    jobs = [lambda: timed([sys.executable, PEER, data]), *(lambda p=profile: ours(p) for profile in profiles)]
    peer, *runs = paired(jobs, repeats)
    return [
        Row(
            f"{work}, {profile}",
            f"{_figures(run)}: {peer.seconds / run.seconds:.2f}×",
            f"backtrader {_figures(peer)}",
            f"{speedup}×, under {most_mib} MiB",
            peer.seconds >= speedup * run.seconds and run.mebibytes < most_mib,
        )
        for profile, run in zip(profiles, runs, strict=True)
    ]


def _figures(run: Run) -> str:
    return f"{run.seconds:.2f} s, {run.mebibytes:.0f} MiB, {json.loads(run.output)['fills']:,} fills"


def small(market: Path | None, scratch: Path, repeats: int) -> list[Row]:
    work = f"backtest, 20 {'stocks' if market else 'synthetic symbols'} × 10 years"
    return beside_peer(work, twenty_stocks(market, scratch), scratch, repeats, 2, 150)


def variants(market: Path | None, scratch: Path, repeats: int) -> list[Row]:
    """At most three times, as each turn takes 20 s. Each variant is then checked against its own backtest."""
    data = twenty_stocks(market, scratch)
    grid = ("--vary", f"limits.trailing_stop_pct={TRAILS}", "--vary", f"agents.position_pct={POSITIONS}")
    where = ("--data", data, "--profile", "cautious", "--out", scratch / "out", "--json")
    commands = ([sys.executable, PEER, data, TRAILS, POSITIONS], [*BULLPEN, "compare", *where, *grid])
    peer, ours = paired([partial(timed, command) for command in commands], min(repeats, 3))
    found = json.loads(ours.output)["variants"]
    alone = [bot.backtest(data, settings=each["settings"]).summary["final_equity"] for each in found]
    equal = sum(each["final_equity"] == equity for each, equity in zip(found, alone, strict=True))
    work, speedup = f"compare, {len(found)} variants of that on every core", peer.seconds / ours.seconds
    return [
        Row(work, f"{ours}: {speedup:.2f}×", f"backtrader's optstrategy {peer}", "2×", speedup >= 2),
        Row("variants that end as their own backtest does, to the cent", str(equal), "", "all", equal == len(found)),
    ]


def large(market: Path | None, scratch: Path, repeats: int) -> list[Row]:
    """Once only, as the peer takes about a minute."""
    return beside_peer(
        "backtest, 500 synthetic symbols × 10 years", synthetic(scratch / "500", 500), scratch, 1, 5, 600
    )
