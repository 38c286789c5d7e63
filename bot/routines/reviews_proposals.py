"""What the monthly review suggests when a month's figures stand out. A month is a hint, so each says how to test it."""

from collections.abc import Iterator
from functools import partial

from bot.core.period import Period
from bot.core.proposal import Proposal

MIN_CASES = 8
IDLE_EXPOSURE_PCT = 15
_BACKTEST = "Run `bullpen backtest --shadows 200` before and after the change, on days that end before this month."


def suggest(month: Period) -> Iterator[tuple[str, Proposal]]:
    """Each with its file's name, which holds the year: the same suggestion is made at most once in one."""
    draft = partial(Proposal, version=1, status="DRAFT", day=month.last, author="monthly review")
    span, year = f"From {month.first} to {month.last}", month.last.year
    code, count = next(iter(month.refusals.items()), ("", 0))
    if month.planned >= MIN_CASES and 2 * count >= month.planned:
        proposal = draft(
            title=f"Find out why {code} stops so many buys",
            change=f"Mend the cause of {code}, such as missing data or late runs, or drop the symbols that it stops.",
            evidence=f"{span}, {code} stopped {count} of {month.planned} planned buys.",
            test=f"`bullpen score` shows what the ideas stopped by {code} went on to do. If they lost, change nothing.",
            rollback="Revert the commit if the buys that then go through do worse than the others.",
        )
        yield f"{year}-{code.lower().replace('_', '-')}", proposal
    if month.trades >= MIN_CASES and month.profit < 0 and 4 * month.forced_exits >= 3 * month.trades:
        proposal = draft(
            title="Ask for more confidence before buying",
            change="Raise min_confidence by 0.05 under [agents] in the profile.",
            evidence=(
                f"{span}, {month.forced_exits} of {month.trades} positions ended at a stop, the loss cut or the exit "
                f"level. All {month.trades} together lost ${-month.profit:,.2f}."
            ),
            test=f"`bullpen score` must show that higher confidence did better. {_BACKTEST}",
            rollback="Restore the old value if the hit rate is no higher after 40 more closed positions.",
        )
        yield f"{year}-forced-exits", proposal
    if month.ideas >= MIN_CASES and month.filled and month.exposure_pct < IDLE_EXPOSURE_PCT:
        proposal = draft(
            title="Research more ideas, as most of the book is idle",
            change="Raise shortlist by 2 under [agents] in the profile. Model costs rise with it.",
            evidence=f"{span}, {month.exposure_pct:.0f}% was invested. Of {month.ideas} ideas, {month.filled} filled.",
            test=_BACKTEST,
            rollback="Restore the old value if no more is invested after two months, or the token budget runs out.",
        )
        yield f"{year}-idle-cash", proposal
