"""The league in words that the terminal, the pages, the weekly review and the badge share."""

from bot.core.text import counted, minus
from bot.league.picks import EntrantWeek, Picks
from bot.league.table import MOST_NAMED, EntrantRow, LeagueTable

PICKS_NOTE = "Each figure is the stock's return in the week, less the average stock's."
_STANDINGS = {"ahead": "Ahead", "behind": "Behind", "indistinguishable": "Undecided", "too_early": "Too early"}
_LABELS = {
    "backtest": "BACKTEST: these rounds were made after their weeks.",
    "synthetic": "SYNTHETIC: every company and price is made up, and any edge in them was planted.",
    "contaminated": "CONTAMINATED: a model may have been trained on the weeks of this backtest.",
}


def league_warnings(table: LeagueTable) -> list[str]:
    return [_LABELS.get(label, label) for label in table.labels]


def rules_note(table: LeagueTable) -> str:
    """Says how the scoring changed. Empty unless the record holds rounds from before that."""
    if not table.rules_changed:
        return ""
    return (
        f"The scoring changed with the round of {table.rules_changed}. From then on, a stock that a strategy leaves "
        "out ranks last, beta and volatility earn nothing, ties share their places, the test's stakes grow with the "
        "number of stocks, only an entrant that is ahead is said to add to a formula, and models see earnings dates. "
        "Earlier rounds keep their results."
    )


def evidence(e_value: float) -> str:
    return "over 1,000" if e_value > 1000 else f"{e_value:.2f}"


def correlation(value: float | None, places: int = 3) -> str:
    return "–" if value is None else minus(f"{value:+z.{places}f}")


def entrant_standing(row: EntrantRow) -> str:
    if row.has_failed:
        return "Failed"
    return _STANDINGS[row.standing] if row.active or row.standing in ("ahead", "behind") else "Left"


def entrant_dates(row: EntrantRow, table: LeagueTable) -> str:
    """When the entrant joined or left. Empty for one that has been there from the first round to the latest."""
    if not row.active:
        return f"entered from {row.first_round} to {row.last_round}"
    return "" if row.first_round == table.first_round else f"joined on {row.first_round}"


def entrant_trouble(row: EntrantRow) -> tuple[str, str] | None:
    """A short label for the entrant's failure, and the error's text. None if the entrant has had no error."""
    if row.rounds_failed:
        often = f"Failed in {row.rounds_failed} of {counted(row.rounds_asked, 'round')}"
        return often, row.error or row.last_failure
    return ("Missed stocks in its last round", row.error) if row.error else None


def unlisted(picks: Picks) -> str:
    return f"and {picks.more_tied:,} more with the same score" if picks.more_tied else ""


def week_note(week: EntrantWeek) -> str:
    """A note to show beside a week's picks: the stocks that were left out, or the entrant's error."""
    if week.left_out:
        return f"It left out {counted(week.left_out, 'stock')}, so they rank last."
    return week.error or ("" if week.best.stocks else "It scored no stock.")


def league_news(table: LeagueTable) -> str:
    """The league's paragraph in the weekly review. Empty until a round has its result."""
    if not table.rounds:
        return ""
    scored = [row for row in table.entrants if row.active and not row.has_failed and row.rank_ic is not None]
    best = sorted(scored, key=lambda row: -(row.rank_ic or 0))[:MOST_NAMED]
    figures = ", ".join(f"{row.name} {correlation(row.rank_ic)}" for row in best)
    failed = ", ".join(row.name for row in table.entrants if row.active and row.error)
    sentences = [table.headline, *league_warnings(table)]
    sentences += [f"Highest rank correlation so far: {figures}.", table.caveat] if best else []
    sentences += [f"Not every stock was answered in the last round by {failed}."] if failed else []
    return " ".join(sentences)


def league_standing(table: LeagueTable) -> str:
    """The league's standing in the few words that fit on a badge."""
    ahead = [row.name for row in table.entrants if row.standing == "ahead"]
    if ahead:
        text = f"{counted(len(ahead), 'entrant') if ahead[1:] else ahead[0]} ahead of luck"
    elif all(row.has_failed for row in table.entrants):
        text = "every entrant failed"
    elif all(row.standing == "too_early" for row in table.entrants):
        text = "too early to tell"
    else:
        text = "nobody ahead of luck"
    labels = ", ".join("planted" if label == "synthetic" else label for label in table.labels)
    return f"{text} ({labels})" if labels else text
