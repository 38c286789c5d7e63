"""The backtest beside backtrader, on the same files."""

import json
import shutil
import sys
import tempfile
from collections.abc import Iterable, Iterator
from datetime import date, timedelta
from functools import partial
from pathlib import Path
from random import Random
from typing import Any

import msgspec

import bot
from bot.app.backtests import BacktestResult
from bot.core.company import Accounts, Company, Filings
from bot.simulation.synthetic import write_market
from scripts.benchmarks.timing import BULLPEN, Row, Run, paired, peer_python, timed

HERE = Path(__file__).parent
PEER = HERE / "peer_backtrader.py"
STOCKS = "AAPL AMGN AMZN AXP BA CAT CRM GS HD HON IBM JNJ JPM MCD MSFT PG SHW TRV UNH V"
STRONGEST, START = HERE / "strongest.py", "2020-02-03"
CHEAPNESS = 'market.fundamental("price_to_earnings_x")'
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
    """One backtest of a strategy's file, then 24 and 240 variants of it. Only vectorbt is quick enough for the last."""
    data, stocks = _hundred(market, scratch)
    few = ("21,42,63,126,189,252", "5,10,15,20")
    many = tuple(",".join(map(str, values)) for values in (range(22, 253, 10), range(2, 21, 2)))
    return [
        *_race(f"backtest, top ten of 100 {stocks} each month", data, (), ("bt", "vectorbt"), repeats),
        *_race("compare, 24 variants of that", data, few, ("bt", "vectorbt"), repeats),
        *_race("compare, 240 variants of that", data, many, ("vectorbt",), min(repeats, 3)),
    ]


def _hundred(market: Path | None, scratch: Path) -> tuple[Path, str]:
    if market and (market / "broad").is_dir():
        return market / "broad", "stocks"
    return synthetic(scratch / "100", 100), "synthetic symbols"


def _race(work: str, data: Path, grid: tuple[str, ...], peers: tuple[str, ...], repeats: int) -> Iterator[Row]:
    """`grid` is the values of `days` and of `top`. Each side runs once untimed, since vectorbt then compiles itself."""
    varied = [f"--vary=params.{name}={values}" for name, values in zip(("days", "top"), grid, strict=False)]
    ours = [*BULLPEN, "compare" if grid else "backtest", STRONGEST, "--data", data, "--from", START, "--json", *varied]
    theirs = [[peer_python(name), HERE / "peer_portfolio.py", name, data, START, *grid] for name in peers]
    jobs = [partial(timed, command) for command in (ours, *theirs)]
    if not grid:
        paired(jobs, 1)
    own, *runs = paired(jobs, repeats)
    speedup = min(run.seconds for run in runs) / own.seconds
    reference = "; ".join(f"{name} {_with_best_return(run)}" for name, run in zip(peers, runs, strict=True))
    is_met = speedup >= 2 and own.mebibytes < 500
    yield Row(work, f"{_with_best_return(own)}: {speedup:.2f}×", reference, "2×, under 500 MiB", is_met)
    if found := json.loads(own.output).get("variants"):
        alone = (bot.backtest(data, strategy=STRONGEST, start=START, settings=each["settings"]) for each in found)
        yield _equal_row(found, alone)


def _with_best_return(run: Run) -> str:
    answer = json.loads(run.output)
    best = max(each["return_pct"] for each in answer.get("variants", [answer]))
    return f"{run.seconds:.2f} s, {run.mebibytes:.0f} MiB, {best:+.0f}%"


def _equal_row(variants: list[dict[str, Any]], alone: Iterable[BacktestResult]) -> Row:
    equal = sum(each["final_equity"] == own.summary["final_equity"] for each, own in zip(variants, alone, strict=True))
    return Row(
        "variants that end as their own backtest does, to the cent", str(equal), "", "all", equal == len(variants)
    )


def ideas(market: Path | None, scratch: Path, repeats: int) -> list[Row]:
    """The same file in other uses, for which the peers have no script here."""
    data, _ = _hundred(market, scratch)
    (daily := scratch / "daily.py").write_text(STRONGEST.read_text().replace('"monthly"', '"daily"'))
    (cheap := scratch / "cheap.py").write_text(STRONGEST.read_text().replace("(-growth)", f"({CHEAPNESS} / growth)"))
    uses = {
        "every day": (daily, data),
        "with a 10% trailing stop": (STRONGEST, data, "--set", "limits.trailing_stop_pct=10"),
        "by P/E too, on 100 synthetic companies": (cheap, _with_filings(synthetic(scratch / "filers", 100))),
        "on 1,000 synthetic symbols": (STRONGEST, synthetic(scratch / "1000", 1000)),
    }
    rows = []
    for use, (file, folder, *more) in uses.items():
        where = (file, "--data", folder, "--from", START, "--json", *more)
        grid = ("--vary", "params.days=21,42,63,126,189,252", "--vary", "params.top=5,10,15,20")
        commands = ([*BULLPEN, "backtest", *where], [*BULLPEN, "compare", *where, *grid])
        one, many = paired([partial(timed, command) for command in commands], min(repeats, 3))
        rows.append(Row(f"top ten, {use}: one backtest; 24 variants", f"{_figures(one)}; {many}"))
    return rows


def _with_filings(folder: Path) -> Path:
    """Gives each symbol made-up accounts, filed once a quarter."""
    (folder / "companies").mkdir()
    lot, days = Random(8), [FIRST + timedelta(days=91 * quarter) for quarter in range(40)]
    for file in sorted((folder / "daily").iterdir()):
        accounts = [
            Accounts(day, day, "USD", {}, 9e9, lot.uniform(2e8, 9e8), shares=1e8, shares_day=day) for day in days
        ]
        company = Company(1, accounts, Filings("made up", file.stem, [], [], FIRST))
        (folder / "companies" / f"{file.stem}.json").write_bytes(msgspec.json.encode(company))
    return folder


def variants(market: Path | None, scratch: Path, repeats: int) -> list[Row]:
    """At most three times, as each turn takes 20 s. Each variant is then checked against its own backtest."""
    data = twenty_stocks(market, scratch)
    grid = ("--vary", f"limits.trailing_stop_pct={TRAILS}", "--vary", f"agents.position_pct={POSITIONS}")
    where = ("--data", data, "--profile", "cautious", *ALL_DAYS, "--out", scratch / "out", "--json")
    commands = ([sys.executable, PEER, data, TRAILS, POSITIONS], [*BULLPEN, "compare", *where, *grid])
    peer, ours = paired([partial(timed, command) for command in commands], min(repeats, 3))
    found = json.loads(ours.output)["variants"]
    alone = (bot.backtest(data, start=FIRST, settings=each["settings"]) for each in found)
    work, speedup = f"compare, {len(found)} variants of that on every core", peer.seconds / ours.seconds
    return [
        Row(work, f"{ours}: {speedup:.2f}×", f"backtrader's optstrategy {peer}", "2×", speedup >= 2),
        _equal_row(found, alone),
    ]


def large(market: Path | None, scratch: Path, repeats: int) -> list[Row]:
    """Once only, as the peer takes about a minute."""
    return beside_peer(
        "backtest, 500 synthetic symbols × 10 years", synthetic(scratch / "500", 500), scratch, 1, (5, 5), 600
    )
