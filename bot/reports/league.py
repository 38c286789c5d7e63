"""The league table in a few words, for the terminal, the weekly review and the badge."""

from bot.core.text import counted, minus
from bot.league.table import MOST_NAMED, LeagueTable

_LABELS = {
    "backtest": "BACKTEST: these rounds were made after their weeks.",
    "synthetic": "SYNTHETIC: every company and price is made up, and any edge in them was planted.",
    "contaminated": "CONTAMINATED: a model may have been trained on the weeks of this backtest.",
}


def league_warnings(table: LeagueTable) -> list[str]:
    return [_LABELS.get(label, label) for label in table.labels]


def rules_note(table: LeagueTable) -> str:
    """Empty unless the record holds rounds from before the scoring changed."""
    if not table.rules_changed:
        return ""
    return (
        f"The scoring changed with the round of {table.rules_changed}. From then on, a stock that a strategy leaves "
        "out ranks last, beta and volatility earn nothing, ties share their places, the test's stakes grow with the "
        "number of stocks, only an entrant that is ahead is said to add to a formula, and models see earnings dates. "
        "Earlier rounds keep their results."
    )


def correlation(value: float | None, places: int = 3) -> str:
    return "–" if value is None else minus(f"{value:+z.{places}f}")


def league_news(table: LeagueTable) -> str:
    """Empty until a round has its result."""
    if not table.rounds:
        return ""
    scored = [row for row in table.entrants if row.active and row.rank_ic is not None]
    best = sorted(scored, key=lambda row: -(row.rank_ic or 0))[:MOST_NAMED]
    figures = ", ".join(f"{row.name} {correlation(row.rank_ic)}" for row in best)
    failed = ", ".join(row.name for row in table.entrants if row.active and row.error)
    sentences = [table.headline, *league_warnings(table)]
    sentences += [f"Highest rank correlation so far: {figures}.", table.caveat] if best else []
    sentences += [f"Not every stock was answered in the last round by {failed}."] if failed else []
    return " ".join(sentences)


def league_standing(table: LeagueTable) -> str:
    """As short as a badge needs."""
    ahead = [row.name for row in table.entrants if row.standing == "ahead"]
    if ahead:
        text = f"{counted(len(ahead), 'entrant') if ahead[1:] else ahead[0]} ahead of luck"
    elif all(row.standing == "too_early" for row in table.entrants):
        text = "too early to tell"
    else:
        text = "nobody ahead of luck"
    labels = ", ".join("planted" if label == "synthetic" else label for label in table.labels)
    return f"{text} ({labels})" if labels else text
