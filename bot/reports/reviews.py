"""A weekly or monthly review in plain words, for the journal, Telegram and the pages."""

from msgspec.structs import replace

from bot.core.events import Reviewed
from bot.core.reviews import Period
from bot.core.text import counted, dollars, model_cost, percent

# What the monthly review compares with the month before: a field of Period, its name and its format.
DRIFTS = (
    ("exposure_pct", "exposure", "{:.0f}%"),
    ("candidate_pct", "ideas rated candidate", "{:.0f}%"),
    ("confidence", "mean confidence", "{:.2f}"),
    ("holding_days", "days held", "{:.0f}"),
    ("mean_buy_pct", "mean buy", "{:.1f}%"),
)


def review_title(review: Reviewed) -> str:
    return f"{review.routine.capitalize()} review, {review.period.first} to {review.period.last}."


def review_lines(review: Reviewed, is_portfolio: bool = False) -> list[tuple[str, str]]:
    """The review's lines, each as a label and its text."""
    period = review.period
    if is_portfolio:  # A ledger of version 2 counted each weight as an idea, with a made-up confidence.
        period = replace(period, ideas=0, refusals={}, candidate_pct=None, confidence=None)
    lines = [("Performance", _performance(period))]
    if process := _process(period).strip():
        lines.append(("Process", process))
    if review.routine == "monthly":
        lines += [("Drift", _drift(period, review.before)), ("Sizing", _sizing(period))]
    if period.setup_changes:
        lines.append(("Changed", f"The {' and the '.join(period.setup_changes)}."))
    if review.verdict:
        lines.append(("Skill or luck", review.verdict))
    lines += review.notes
    return lines + [("Draft proposal", title) for title in review.proposals]


def _performance(period: Period) -> str:
    text = f"{percent(period.return_pct, 2)} in {counted(period.days, 'trading day')}"
    if period.benchmark_return_pct is not None:
        text += f", against {percent(period.benchmark_return_pct, 2)} for {period.benchmark}"
    text += f". Exposure {period.exposure_pct:.0f}%; max drawdown {abs(period.max_drawdown_pct):.1f}%."
    if period.trades:
        result = f"{'profit' if period.profit >= 0 else 'loss'} of {dollars(abs(period.profit))}"
        text += f" {counted(period.trades, 'position')} closed for a {result}; {period.wins} won."
    return text


def _process(period: Period) -> str:
    text = f"{counted(period.ideas, 'idea')}, {period.planned} planned, {period.filled} filled." if period.ideas else ""
    if period.refusals:
        text += f" Stopped by {', '.join(f'{code} ({count})' for code, count in period.refusals.items())}."
    troubles = (
        (period.routines_missed, "missed routine"),
        (period.alerts, "alert"),
        (period.research_failures, "failed idea"),
    )
    if found := [counted(count, what) for count, what in troubles if count]:
        text += f" {', '.join(found)}."
    return text + (f" Models cost {model_cost(period.model_dollars)}." if period.model_dollars else "")


def _drift(period: Period, before: Period | None) -> str:
    parts = []
    for field, name, form in DRIFTS:
        now, then = getattr(period, field), getattr(before, field, None)
        if now is not None:
            parts.append(f"{name} {form.format(now)}" + ("" if then is None else f" (was {form.format(then)})"))
    return f"{', '.join(parts).capitalize()}."


def _sizing(period: Period) -> str:
    text = "Nothing was bought."
    if period.mean_buy_pct is not None:
        text = f"A buy took {period.mean_buy_pct:.1f}% of equity on average, and {period.largest_buy_pct:.1f}% at most."
    if period.winner_size and period.loser_size:
        winner, loser = dollars(period.winner_size, 0), dollars(period.loser_size, 0)
        text += f" A winner had {winner} in it on average, and a loser {loser}."
    return text
