"""The `score` and `site` commands, and the terminal's view of a scoreboard."""

from collections.abc import Iterable
from pathlib import Path

import click

from bot.analytics.attribution import Cohort
from bot.analytics.performance import Performance, Slice
from bot.analytics.statistics import Estimate
from bot.app import records
from bot.cli import options
from bot.cli.output import Block, Heading, Line, Result, Table
from bot.core.money import exact
from bot.core.text import counted, dollars, minus, model_cost, percent
from bot.reports.journal import LABELS
from bot.reports.scoreboard import Scoreboard

TOO_EARLY = "too early"
SHOWN_AT_EACH_END = 3


@options.command
@click.option("--profile", metavar="NAME", help="Default: each that has a ledger.")
def score(root: Path, profile: str | None) -> Result:
    """Verify the ledger, recompute the published figures from it, and show the scoreboard. Needs no key.

    It fails unless every line matches its hash, every balance, close and closed position follows from the events, and
    every figure in score.json recomputes. The random pickers and a portfolio's timing need a vendor's prices, so they
    are read as stored.

    Returns are time-weighted, so money moved is never profit. Ratios need 60 days and the hit rate 20 closed positions.
    Their 95% intervals are for one look, unlike the verdict. An idea's outcome is its return over the next 20 trading
    days less the universe's. Outcomes overlap, so read their intervals as description and not as proof.
    """
    boards = records.open_desk(root).score(profile)
    blocks: list[Block] = []
    with records.in_desks_currency(root):
        for board in boards.values():
            blocks += [*scoreboard_blocks(board), "", *([Line(_verified(board), "green")] if board.events else [])]
    return Result({"profiles": boards}, blocks or ["No profile has a ledger yet, so there is nothing to score."])


def _verified(board: Scoreboard) -> str:
    whole = f"The ledger is whole: {board.events:,} events."
    if board.published_at is None:
        return f"{whole} No figures have been published yet."
    return f"{whole} The figures published at event {board.published_at:,} follow from it."


@options.command
@click.option("--out", type=options.NEW_FOLDER, required=True, help="A new or empty folder, or an earlier site.")
def site(root: Path, out: Path) -> Result:
    """Build the dashboard from the files here. It changes nothing in the desk, and needs no key.

    The pages work from disk, and load nothing from elsewhere. Each warns when it is 12 hours out of date. They leave
    out keys, the account's id and your NOTE and QUERY lines, though a model may repeat a note. Only files that an
    earlier build wrote are ever replaced.
    """
    from bot.app.sites import build_site

    pages = sum(path.endswith(".html") for path in build_site(root, out))
    index = (out / "index.html").resolve()
    data = {"out": str(out), "index": str(index), "pages": pages}
    return Result(data, [f"Wrote {counted(pages, 'page')} to {out}.", Line(index.as_uri(), label="Open")])


def verdict_blocks(boards: Iterable[Scoreboard]) -> list[Block]:
    """Each profile's verdict on skill or luck, and its return beside the random pickers' and other baselines'."""
    blocks: list[Block] = []
    for board in boards:
        blocks += [Heading(f"Skill or luck: {board.profile}"), Line(board.sentence, "bold")]
        blocks += [Line(board.correction)] if board.correction else []
        if board.credit:
            blocks += [Line(part.sentence, indent=2, label=f"{name}:") for name, part in board.credit.labelled()]
        blocks += [Line(caveat, "yellow") for caveat in board.caveats]
        if rows := _books(board):
            blocks.append(Table(("", ">Return"), rows))
    return blocks


def _books(board: Scoreboard) -> list[tuple[str, str]]:
    if not board.curves or not board.performance:
        return []
    shadows, benchmark = board.shadows, board.performance.benchmark
    at = len(shadows.days if shadows else board.curves.days) - 1

    def gain(curve: list[float]) -> str:
        return percent(100 * (curve[: at + 1][-1] - 1))

    rows = [("The portfolio" if board.is_portfolio else "The agents' own book", gain(board.curves.growth))]
    if shadows:
        pickers = f"{len(shadows.picker_returns_pct)} random pickers"
        rows += [
            ("Their plans, replayed", gain(shadows.replay)),
            (f"{pickers}: the median", gain(shadows.luck_median)),
            (f"{pickers}: nine in ten", f"{gain(shadows.luck_low)} to {gain(shadows.luck_high)}"),
            ("The heuristic engine", gain(shadows.heuristic)),
            ("Equal weight, fully invested", gain(shadows.equal_weight)),
        ]
    if board.curves.benchmark_at_exposure:
        rows.append((f"{benchmark}, at the same exposure", gain(board.curves.benchmark_at_exposure)))
    return rows


def scoreboard_blocks(board: Scoreboard) -> list[Block]:
    if not board.performance:
        return [Heading(board.profile), "There is no close in the ledger yet, so there is nothing to score."]
    blocks = verdict_blocks([board])
    blocks[1:1] = [Line(LABELS[board.label], "yellow")] if board.label else []
    blocks += [Line(f"{each.part} became {each.value}", label=f"{each.day}:") for each in board.changes[-5:]]
    blocks += _performance(board.performance) + _attribution(board)
    if board.proposals:
        rows = [(each.status, each.day, each.title) for each in board.proposals.values()]
        blocks += [Heading("Proposals"), Table(("Status", "Day", "Title"), rows)]
    return blocks + [Line(str(problem), "yellow") for problem in board.problems]


def _estimate(estimate: Estimate | None, form: str = "{:z.2f}") -> tuple[str, str]:
    if not estimate:
        return TOO_EARLY, ""
    value, low, high = (minus(form.format(each)) for each in (estimate.value, estimate.low, estimate.high))
    return value, f"{low} to {high}"


def _performance(own: Performance) -> list[Block]:
    def plain(value: float | None, absent: str = TOO_EARLY) -> str:
        return absent if value is None else percent(value)

    cost, owners = own.model_cost, dollars(exact(own.owners_profit), signed=True)
    rows = [
        ("Return, time-weighted", plain(own.return_pct), ""),
        ("CAGR", plain(own.yearly_return_pct), ""),
        (own.benchmark, plain(own.benchmark_return_pct, "no prices"), ""),
        ("Max drawdown", plain(own.max_drawdown_pct), ""),
        ("Volatility", *_estimate(own.volatility_pct, "{:.1f}%")),
        ("Sharpe", *_estimate(own.sharpe)),
        ("Sortino", *_estimate(own.sortino)),
        ("Beta", *_estimate(own.beta)),
        ("Alpha, annualized", *_estimate(own.alpha_pct, "{:+z.1f}%")),
        ("Information ratio", *_estimate(own.information_ratio)),
        ("Exposure, on average", f"{own.mean_exposure_pct:.0f}%", ""),
        ("Turnover, annualized", TOO_EARLY if own.turnover_pct is None else f"{own.turnover_pct:,.0f}%", ""),
        (f"Hit rate of {own.trades:,} closed", *_estimate(own.hit_rate_pct, "{:.0f}%")),
        ("Fees", dollars(own.fees), ""),
        *([("Your own shares, left out", owners, "")] if own.owners_profit else []),
        (f"Models: {cost.calls:,} calls, {cost.tokens:,} tokens", model_cost(cost.dollars), ""),
    ]
    blocks: list[Block] = [Heading(f"{own.first_day} to {own.last_day}"), Table(("", ">Value", ">95% interval"), rows)]
    ends = [*own.by_symbol[:SHOWN_AT_EACH_END], *own.by_symbol[SHOWN_AT_EACH_END:][-SHOWN_AT_EACH_END:]]
    for name, slices in (("Exit reason", own.by_exit_reason), ("Sector", own.by_sector), ("Best and worst", ends)):
        blocks += ["", _slices(name, slices)] if slices else []
    return blocks


def _slices(name: str, slices: list[Slice]) -> Table:
    rows = [(each.name, each.trades, each.wins, dollars(each.profit, signed=True)) for each in slices]
    return Table((name, ">Closed", ">Won", ">Profit"), rows)


def _attribution(board: Scoreboard) -> list[Block]:
    found = board.accountability
    if board.is_portfolio or not found.stages["researched"]:
        return []
    blocks: list[Block] = [
        Heading(f"From idea to fill, and the next {found.horizon_days} trading days"),
        " → ".join(f"{count:,} {stage}" for stage, count in found.stages.items()),
        _cohorts("Filled, or stopped by", [found.filled, *found.stopped]),
    ]
    if found.roles:
        rows = [(each.role, each.calls, *_estimate(each.hit_rate_pct, "{:.0f}%")) for each in found.roles]
        blocks += ["", Table(("Role", ">Calls", ">Hit rate", ">95% interval"), rows)]
        blocks += ["", _cohorts("Confidence", found.confidence)]
    return blocks


def _cohorts(name: str, cohorts: list[Cohort]) -> Table:
    rows = [
        (
            each.name,
            each.ideas,
            each.known,
            "" if each.mean_excess_pct is None else percent(each.mean_excess_pct),
            *_estimate(each.beat_universe_pct, "{:.0f}%"),
        )
        for each in cohorts
    ]
    return Table((name, ">Ideas", ">Known", ">Over the universe", ">Beat it", ">95% interval"), rows)
