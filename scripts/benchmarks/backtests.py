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
from scripts.benchmarks.timing import BULLPEN, Row, Run, paired, peer_python, timed

HERE = Path(__file__).parent
PEER = HERE / "peer_backtrader.py"
STOCKS = "AAPL AMGN AMZN AXP BA CAT CRM GS HD HON IBM JNJ JPM MCD MSFT PG SHW TRV UNH V"
TRAILS, POSITIONS = "6,8,10,12,15,20", "3,4,5,6"
FIRST, LAST = date(2016, 1, 1), date(2025, 12, 31)
ALL_DAYS = ("--from", str(FIRST))  # The peer goes through them all, so Bullpen must not skip its warm-up.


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


def beside_peer(
    work: str, data: Path, scratch: Path, repeats: int, speedups: tuple[float, float], most_mib: int
) -> list[Row]:
    """The peer writes nothing. `speedups` are the goals for writing nothing too, and for writing a whole desk."""

    def ours(profile: str, saves: bool) -> Run:
        with tempfile.TemporaryDirectory(dir=scratch) as out:
            return timed(
                [
                    *BULLPEN,
                    "backtest",
                    "--data",
                    data,
                    "--profile",
                    profile,
                    *ALL_DAYS,
                    "--json",
                    *["--out", out] * saves,
                ]
            )

    cases = [(profile, saves) for saves in (False, True) for profile in ("cautious", "aggro")]
    peer, *runs = paired(
        [partial(timed, [sys.executable, PEER, data]), *(partial(ours, *case) for case in cases)], repeats
    )
    return [
        Row(
            f"{work}, {profile}{', with --out' * saves}",
            f"{_figures(run)}: {peer.seconds / run.seconds:.2f}×",
            f"backtrader {_figures(peer)}",
            f"{speedups[saves]}×, under {most_mib} MiB",
            peer.seconds >= speedups[saves] * run.seconds and run.mebibytes < most_mib,
        )
        for (profile, saves), run in zip(cases, runs, strict=True)
    ]


def _figures(run: Run) -> str:
    return f"{run.seconds:.2f} s, {run.mebibytes:.0f} MiB, {json.loads(run.output)['fills']:,} fills"


def small(market: Path | None, scratch: Path, repeats: int) -> list[Row]:
    work = f"backtest, 20 {'stocks' if market else 'synthetic symbols'} × 10 years"
    return beside_peer(work, twenty_stocks(market, scratch), scratch, repeats, (2, 1.25), 150)


def portfolio(market: Path | None, scratch: Path, repeats: int) -> list[Row]:
    """The peers run once before they are timed, since vectorbt compiles its code the first time."""
    real = market and (market / "broad").is_dir()
    data, first = market / "broad" if real else synthetic(scratch / "100", 100), "2020-02-03"
    peers = {name: [peer_python(name), HERE / "peer_portfolio.py", name, data, first] for name in ("bt", "vectorbt")}
    ours = [*BULLPEN, "backtest", HERE / "strongest.py", "--data", data, "--from", first, "--json"]
    jobs = [partial(timed, command) for command in (ours, *peers.values())]
    paired(jobs, 1)
    own, *theirs = paired(jobs, repeats)
    speedup = min(run.seconds for run in theirs) / own.seconds
    shown = [
        f"{run.seconds:.2f} s, {run.mebibytes:.0f} MiB, {json.loads(run.output)['return_pct']:+.0f}%"
        for run in (own, *theirs)
    ]
    work = f"backtest, top ten of 100 {'stocks' if real else 'synthetic symbols'} each month"
    reference = "; ".join(f"{name} {figures}" for name, figures in zip(peers, shown[1:], strict=True))
    return [Row(work, f"{shown[0]}: {speedup:.2f}×", reference, "2×", speedup >= 2)]


def variants(market: Path | None, scratch: Path, repeats: int) -> list[Row]:
    """At most three times, as each turn takes 20 s. Each variant is then checked against its own backtest."""
    data = twenty_stocks(market, scratch)
    grid = ("--vary", f"limits.trailing_stop_pct={TRAILS}", "--vary", f"agents.position_pct={POSITIONS}")
    where = ("--data", data, "--profile", "cautious", *ALL_DAYS, "--out", scratch / "out", "--json")
    commands = ([sys.executable, PEER, data, TRAILS, POSITIONS], [*BULLPEN, "compare", *where, *grid])
    peer, ours = paired([partial(timed, command) for command in commands], min(repeats, 3))
    found = json.loads(ours.output)["variants"]
    alone = [bot.backtest(data, start=FIRST, settings=each["settings"]).summary["final_equity"] for each in found]
    equal = sum(each["final_equity"] == equity for each, equity in zip(found, alone, strict=True))
    work, speedup = f"compare, {len(found)} variants of that on every core", peer.seconds / ours.seconds
    return [
        Row(work, f"{ours}: {speedup:.2f}×", f"backtrader's optstrategy {peer}", "2×", speedup >= 2),
        Row("variants that end as their own backtest does, to the cent", str(equal), "", "all", equal == len(found)),
    ]


def large(market: Path | None, scratch: Path, repeats: int) -> list[Row]:
    """Once only, as the peer takes about a minute."""
    return beside_peer(
        "backtest, 500 synthetic symbols × 10 years", synthetic(scratch / "500", 500), scratch, 1, (5, 5), 600
    )
