"""The one pull request that proposes earnings dates. The bot never changes `policy/` on main."""

from collections.abc import Callable, Mapping

from msgspec import Struct

from bot.core.notify import GitHub, PullRequest
from bot.publish.context import Publisher, open_pull
from bot.publish.outbox import fingerprint
from bot.publish.pull_requests import show
from bot.reports.calendar import Records, calendar_body
from bot.routines.desk import Desk
from bot.routines.earnings import WARN_AHEAD, FeedDate, gathered, is_covered, revisions

BRANCH, PATH, TITLE = "bullpen/earnings", "policy/earnings.csv", "Update the earnings calendar"


class CalendarUpdate(Struct, frozen=True):
    content: str = ""  # Empty when the calendar needs nothing.
    body: str = ""


def proposal(desk: Desk, answers: Mapping[str, FeedDate], with_dates: Callable[[Records], str]) -> CalendarUpdate:
    """A date that is merely confirmed again asks for no merge until its trust is about to end."""
    current, revised = desk.universe.earnings or {}, revisions(desk, answers)

    def matters(symbol: str) -> bool:
        record = desk.universe.next_earnings(symbol, desk.today())
        return not record or record.day != revised[symbol][0].day or not is_covered(desk, symbol, 2 * WARN_AHEAD)

    if not any(map(matters, revised)):
        return CalendarUpdate()
    return CalendarUpdate(with_dates(revised), calendar_body(current, current | revised))


def changed_proposal(publisher: Publisher, desk: Desk) -> CalendarUpdate | None:
    """None while it is what was last proposed, so a pull request that the owner closed stays closed until then."""
    if desk.profile.file.trust_feed or desk.on_recorded_prices or desk.problems or not desk.profile.market.has_earnings:
        return None
    found = proposal(desk, gathered(desk), publisher.with_dates)
    return found if fingerprint(found.content) != publisher.outbox.calendar else None


def tend_calendar_pull(publisher: Publisher, desk: Desk, github: GitHub) -> None:
    if found := changed_proposal(publisher, desk):
        pull, is_new = offer_calendar(github, found)
        publisher.outbox.calendar = fingerprint(found.content)
        if pull:
            publisher.said.append(f"Proposed earnings dates at {pull.url}")
        if pull and is_new:
            publisher.notify("📅 New earnings dates wait for your merge", url=pull.url)


def offer_calendar(github: GitHub, found: CalendarUpdate) -> tuple[PullRequest | None, bool]:
    """The pull request that is open afterwards, and whether it is a new one."""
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
