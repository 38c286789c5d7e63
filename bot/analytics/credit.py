"""Splits the test of skill in two: the strategy's shortlists, and the research roles' choices among them.

Each is the always-valid test of `significance`, on its own daily leads, so each has the same false-alarm rate.
"""

from msgspec import Struct

from bot.analytics.returns import Floats, as_floats
from bot.analytics.shadow_record import HORIZON_DAYS, Lead, ShadowRecord
from bot.analytics.significance import Standing, beta_adjusted, judge, waiting_time
from bot.core.text import percent


class PartVerdict(Struct, frozen=True):
    standing: Standing
    days: int  # The days on which there was something to compare.
    lead_pct: float | None  # The average shortlist's excess return over HORIZON_DAYS, before trading costs.
    evidence_ahead: float
    evidence_behind: float
    evidence_needed: float
    more_days: int | None
    sentence: str


class Credit(Struct, frozen=True):
    strategy: PartVerdict  # The verdict on the strategy's shortlists, against all approved stocks.
    roles: PartVerdict  # The verdict on the roles' buys, against the same day's shortlist.

    def labelled(self) -> tuple[tuple[str, PartVerdict], ...]:
        return ("The strategy's part", self.strategy), ("The roles' part", self.roles)


_STRATEGY = ("Its shortlists", "the universe", "No shortlist has been followed yet.")
_ROLES = (
    "Their choices",
    "the shortlist",
    "There is nothing to judge yet: they have taken all of each shortlist, or none.",
)


def credit_of(record: ShadowRecord, profiles: int, days_a_year: int) -> Credit:
    strategy, roles = part_leads(record)
    return Credit(
        _verdict(strategy, [day.strategy for day in record.days], profiles, days_a_year, *_STRATEGY),
        _verdict(roles, [day.roles for day in record.days], profiles, days_a_year, *_ROLES),
    )


def part_leads(record: ShadowRecord) -> tuple[Floats, Floats]:
    """The strategy's and the roles' daily leads, less what their beta to the universe explains."""
    universe = as_floats([day.equal_weight_return for day in record.days])

    def corrected(leads: list[Lead]) -> Floats:
        market = universe * as_floats([each.shortlists for each in leads])
        return beta_adjusted(as_floats([each.total for each in leads]), market)

    return corrected([day.strategy for day in record.days]), corrected([day.roles for day in record.days])


def _verdict(
    active: Floats, leads: list[Lead], profiles: int, days_a_year: int, subject: str, baseline: str, nothing: str
) -> PartVerdict:
    # Records from older releases start with days that have no leads. Skip those, or the time still needed is inflated.
    first = next((at for at, each in enumerate(leads) if each.shortlists), len(leads))
    found = judge(active[first:], profiles=profiles, days_a_year=days_a_year)
    followed = sum(each.shortlists for each in leads)
    lead_pct = 100 * HORIZON_DAYS * float(active.sum()) / followed if followed else None
    wait = waiting_time(found.more_days, days_a_year)
    size = f"{percent(lead_pct or 0)} in {HORIZON_DAYS} trading days"
    sentence = {
        "ahead": f"{subject} beat {baseline} by more than luck explains: {size}.",
        "behind": f"{subject} trail {baseline} by more than luck explains: {size}.",
        "indistinguishable": f"{subject} made {size} against {baseline}, which could be luck; "
        f"at this pace it would take {wait} to know.",
        "too_early": f"It is too early to compare {subject.lower()} with {baseline}." if followed else nothing,
    }[found.standing]
    evidence = (found.evidence_ahead, found.evidence_behind, found.evidence_needed)
    return PartVerdict(found.standing, found.days, lead_pct, *evidence, found.more_days, sentence)
