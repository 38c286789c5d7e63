"""Maintains the single pull request that proposes earnings dates, since the bot never edits that file on main."""

from collections.abc import Callable, Mapping

from msgspec import Struct

from bot.core.notify import GitHub, PullRequest
from bot.publish.context import Publisher, Records, open_pull
from bot.publish.outbox import fingerprint
from bot.publish.pull_requests import show
from bot.routines.desk import Desk
from bot.routines.earnings import WARN_AHEAD, FeedDate, gathered, is_covered, revisions

BRANCH, PATH, TITLE = "bullpen/earnings", "policy/earnings.csv", "Update the earnings calendar"

MOST_ROWS = 250


class CalendarUpdate(Struct, frozen=True):
    content: str = ""  # The new text of earnings.csv, or empty if no change is needed.
    body: str = ""


def proposal(desk: Desk, answers: Mapping[str, FeedDate], with_dates: Callable[[Records], str]) -> CalendarUpdate:
    """The update for earnings.csv. An unchanged date is proposed again only when its verification nears expiry."""
    current, revised = desk.universe.earnings or {}, revisions(desk, answers)

    def matters(symbol: str) -> bool:
        record = desk.universe.next_earnings(symbol, desk.today())
        is_same = record and record.day == revised[symbol][0].day
        return not (is_same and is_covered(desk, desk.universe, symbol, 2 * WARN_AHEAD))

    if not any(map(matters, revised)):
        return CalendarUpdate()
    return CalendarUpdate(with_dates(revised), _body(current, current | revised))


def changed_proposal(publisher: Publisher, desk: Desk) -> CalendarUpdate | None:
    """The update to propose, or None if it equals the last one, so that a closed pull request is not reopened."""
    if (
        desk.profile.file.trust_feed
        or desk.on_recorded_prices
        or desk.problems
        or not desk.profile.needs_earnings_dates
    ):
        return None
    found = proposal(desk, gathered(desk), publisher.with_dates)
    return found if fingerprint(found.content) != publisher.outbox.calendar else None


def sync_calendar_pull(publisher: Publisher, desk: Desk, github: GitHub) -> None:
    if found := changed_proposal(publisher, desk):
        pull, is_new = offer_calendar(github, found)
        publisher.outbox.calendar = fingerprint(found.content)
        if pull:
            publisher.said.append(f"Proposed earnings dates at {pull.url}")
        if pull and is_new:
            publisher.notify("📅 New earnings dates wait for your merge", url=pull.url)


def offer_calendar(github: GitHub, found: CalendarUpdate) -> tuple[PullRequest | None, bool]:
    """Opens, updates or closes the pull request. Returns the one left open, and whether it is new."""
    pull = github.pull_from(BRANCH)
    pull = pull if pull and pull.open else None
    if not found.content:
        if pull:
            github.close_pull(pull.number)
        return None, False
    commit, is_new = None, pull is None
    if not pull or github.file(PATH, pull.head_sha) != found.content.encode():
        commit = github.put_branch(BRANCH, {PATH: found.content}, TITLE)
    if not pull:
        pull = open_pull(github, BRANCH, TITLE, found.body)
    elif pull.body != found.body:
        github.edit_pull(pull.number, TITLE, found.body)
    if commit:
        show(github, pull.number, f"This changes only `{PATH}`, as described above.", commit)
    return pull, is_new


def _body(current: Records, proposed: Records) -> str:
    rows = []
    for symbol in sorted(symbol for symbol in proposed if proposed[symbol] != current.get(symbol)):
        new, old = proposed[symbol][-1], current.get(symbol)
        was = "none" if not old else "the same" if old[-1].day == new.day else old[-1].day
        check = f"https://www.nasdaq.com/market-activity/stocks/{symbol.lower()}/earnings"
        day = f"not before {new.day}" if new.is_estimate else new.day
        rows.append(f"| {symbol} | {day} | {was} | [Finnhub]({new.source}) | [Nasdaq]({check}) |")
    return "\n".join(
        [
            "A stock is bought only with a trusted earnings date three or more trading days away. These dates come "
            'from a feed, and some are estimates. Merging makes them trusted. A date marked "not before" is eight '
            "weeks after the last report, and is replaced once the feed knows the next.",
            "",
            "| Symbol | Date | Was | Source | Compare |",
            "|---|---|---|---|---|",
            *rows[:MOST_ROWS],
            *(["", "The file's diff has the rest."] if len(rows) > MOST_ROWS else []),
            "",
            "Bullpen rewrites this branch, so correct a date on the default branch. To trust the feed without "
            "merging, set `trust_feed = true` in the profile.",
        ]
    )
