"""A ten-year league of five strategies on 500 symbols, beside alphalens-reloaded on the same scores."""

import json
from pathlib import Path

import numpy as np

from bot.adapters.stores.folder import FolderStore
from bot.league.record import LeagueRecord
from scripts.benchmarks.backtests import synthetic
from scripts.benchmarks.timing import BULLPEN, Row, Run, paired, peer_python, timed

PEER = Path(__file__).with_name("peer_alphalens.py")
OWN = {
    "calm": "-(market.close[-21:] / market.close[-22:-1]).std(axis=0)",
    "near_high": "market.close[-1] / market.high[-252:].max(axis=0)",
}
STRATEGY = """def scores(market):
    if len(market.dates) < 22:
        return {{}}
    return dict(zip(market.symbols, ({}).tolist()))
"""


def measure(market: Path | None, scratch: Path, repeats: int) -> list[Row]:
    data, desk, out = synthetic(scratch / "500", 500), _desk(scratch / "desk"), scratch / "out"

    def ours() -> Run:
        every_week = ("--from", "1970-01-01")  # Without a first day, the rounds would wait for the strategies' history.
        return timed(
            [*BULLPEN, "league", "backtest", "--data", data, *every_week, "--desk", desk, "--out", out, "--json"]
        )

    ours()
    _write_scores(out, scores := scratch / "scores.npz")
    whole, table, peer = paired(
        [
            ours,
            lambda: timed([*BULLPEN, "league", "--desk", out]),
            lambda: timed([peer_python("alphalens"), PEER, data, scores]),
        ],
        min(repeats, 3),
    )
    theirs = json.loads(peer.output.splitlines()[-1])
    gap = max(abs(row["rank_ic"] - theirs[row["name"]]) for row in json.loads(whole.output)["entrants"])
    return [
        Row(
            "league, 5 strategies × 500 synthetic symbols × 10 years",
            f"{whole}, {whole.mebibytes:.0f} MiB: {peer.seconds / whole.seconds:.2f}×",
            f"alphalens-reloaded, given the scores: {peer}, {peer.mebibytes:.0f} MiB; agrees within {gap:.4f}",
            "2×, under 10 s and 600 MiB",
            peer.seconds >= 2 * whole.seconds and whole.seconds < 10 and whole.mebibytes < 600,
        ),
        Row("its table, from the stored rounds", f"{table}, {table.mebibytes:.0f} MiB"),
    ]


def _desk(folder: Path) -> Path:
    timed([*BULLPEN, "init", folder, "--no-workflows"])
    (folder / "policy/strategies").mkdir()
    for name, formula in OWN.items():
        (folder / f"policy/strategies/{name}.py").write_text(STRATEGY.format(formula))
    tables = (f'[entrants.{name}]\nstrategy = "{name}"\n' for name in ("trend", "momentum", "reversal", *OWN))
    (folder / "policy/league.toml").write_text("version = 1\n" + "".join(tables))
    return folder


def _write_scores(out: Path, file: Path) -> None:
    """The peer gets them ready-made, in the quickest form to read. Every synthetic symbol is in every round."""
    rounds = LeagueRecord(FolderStore(out)).rounds
    scores = {
        forecast.name: np.array([each.forecasts[at].scores for each in rounds], dtype=float)
        for at, forecast in enumerate(rounds[0].forecasts)
    }
    np.savez(file, days=[str(each.day) for each in rounds], symbols=rounds[0].symbols, **scores)
