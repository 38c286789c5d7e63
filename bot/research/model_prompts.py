"""The roles, and what each is shown. A role is a row here and a file in `prompts/`. Each part is bounded."""

import json
import re
from collections.abc import Iterable, Sequence
from functools import cache
from hashlib import sha256
from importlib.resources import files
from typing import Literal

from msgspec import Struct

from bot.core.briefing import Briefing, Dossier
from bot.core.evidence import MAX_SUMMARY_CHARS, Role, Source, SourceKind, Study, Turn
from bot.core.models import Tier
from bot.core.numerals import without_labels
from bot.core.policy import ENGLISH, AgentSettings
from bot.core.text import shorten
from bot.research.engine import ANALYSTS, RESEARCHERS, RISK_VOICES, TradeIdea

Task = Role | Literal["answer", "lesson"]
MOST_HOLDINGS = 30
RECAP_CHARS = 160
DEEP_SCALE, OWN_PROMPT_SCALE = 3, 9
PRICE_FIGURES = ("latest_price", "change_today_pct", "close", "return_1d_pct")
# The news analyst judges what is already in the price, so it sees how the stock and the market moved in that week.
NEWS_FIGURES = (
    *PRICE_FIGURES,
    *("gap_pct", "return_5d_pct", "volume_vs_usual_x", "days_to_earnings", "days_since_earnings"),
    *("benchmark_change_today_pct", "benchmark_return_1d_pct", "benchmark_return_5d_pct"),
)
RISK_FIGURES = (
    *PRICE_FIGURES,
    *("atr_14", "return_20d_pct", "volatility_20d_pct", "days_to_earnings", "days_held", "return_since_entry_pct"),
)
SETTING_FIGURES = tuple(
    f"benchmark_{name}" for name in ("change_today_pct", "return_1d_pct", "return_20d_pct", "volatility_20d_pct")
)
# A prompt file puts these tags round the sentences that say what a figure or a field of the answer means.
_KEPT = re.compile(r"<keep>(.*?)</keep>")


class RoleSpec(Struct, frozen=True):
    tier: Tier
    answer_tokens: int
    is_analysis: bool = False  # True if the role has the analysts' deadline, not a debate round's.
    # Sources hidden from this role in the first round, so that bull and bear open differently.
    withheld: tuple[SourceKind, ...] = ()


_ANALYST = RoleSpec("quick", 500, is_analysis=True)
ROWS: dict[Task, RoleSpec] = {
    "market_analyst": _ANALYST,
    "fundamentals_analyst": _ANALYST,
    "news_analyst": _ANALYST,
    "social_analyst": _ANALYST,
    "bull": RoleSpec("deep", 500, withheld=("fundamentals", "events")),
    "bear": RoleSpec("deep", 500, withheld=("social",)),
    "research_manager": RoleSpec("deep", 700),
    "trader": RoleSpec("deep", 1000),
    "aggressive": RoleSpec("quick", 300),
    "conservative": RoleSpec("quick", 300),
    "neutral": RoleSpec("quick", 300),
    "risk_manager": RoleSpec("deep", 700),
    "answer": RoleSpec("quick", 300),
    "lesson": RoleSpec("quick", 100),
}


def calls_a_run(settings: AgentSettings, symbols: int) -> dict[Role, int]:
    """Returns the most model calls that one run can make, which is when every debate goes its full length."""
    calls = {ANALYSTS[kind]: symbols for kind in settings.analysts}
    calls |= dict.fromkeys(RESEARCHERS, symbols * settings.rounds) | dict.fromkeys(RISK_VOICES, settings.rounds)
    return calls | {"research_manager": symbols, "trader": 1, "risk_manager": 1}


@cache
def _prompt_file(name: str) -> str:
    return (files("bot.research") / "prompts" / f"{name}.md").read_text(encoding="utf-8").strip()


def shipped(name: str) -> str:
    return _KEPT.sub(r"\1", _prompt_file(name))


def _overridden(role: Role, owners_text: str) -> str:
    meanings = [f"{each.removesuffix('.')}." for each in _KEPT.findall(_prompt_file(role))]
    return "\n".join([owners_text, *meanings])


class Instructions:
    """The roles' instructions. The owner's text replaces a role's brief, but not the rules or the answer's meaning."""

    def __init__(self, overrides: dict[Role, str], language: str = ENGLISH) -> None:
        self.system = shipped("desk")
        self._texts: dict[str, str] = {task: shipped(task) for task in ROWS}
        self._texts.update((role, _overridden(role, text)) for role, text in overrides.items())
        if language.title() != ENGLISH:
            rule = f"Write every text in {language}, with numbers in digits. Keep the JSON's keys and choices English."
            self._texts = {task: f"{text}\n{rule}" for task, text in self._texts.items()}
        self.sha256 = sha256(repr((self.system, self._texts)).encode()).hexdigest()[:16]

    def __getitem__(self, task: Task) -> str:
        return self._texts[task]


class Detail(Struct, frozen=True):
    """How much a prompt holds, at one level of detail. Figures are never dropped."""

    width: int  # The most characters in each piece of prose.
    claims: bool
    background: bool  # Whether lessons and method notes are included.
    headlines: int = 8
    filings: int = 4
    whole_debate: bool = False  # If False, later rounds leave out points that were already answered.
    analysts_claims: bool = False  # Analysts' claims mostly restate the sources, which bull and bear read anyway.

    def quote(self, text: str) -> str:
        """Quotes text for a prompt, without the labels on its numbers, which a model would only imitate."""
        quoted = json.dumps(shorten(without_labels(text), self.width), ensure_ascii=False)
        return quoted.replace("<", "‹").replace(">", "›")

    def evidence(self, dossier: Dossier, sources: Sequence[Source]) -> list[str]:
        sector = f", sector {self.quote(dossier.sector)}" if dossier.sector else ""
        lines = [f"Evidence on {dossier.symbol}, {self.quote(dossier.name)}{sector}:"]
        if (market := dossier.source("market")) and market not in sources:
            known = {name: value for source in dossier.sources for name, value in source.figures.items()}
            names = NEWS_FIGURES if any(source.kind == "news" for source in sources) else PRICE_FIGURES
            lines.append(f"Its price (last close {market.as_of}): {_figures(_only(known, names))}")
        for source in sources:
            lines.append(f"[{source.id}] as of {source.as_of}: {_figures(source.figures)}")
            # A model or the owner wrote these notes, so they are quoted as data.
            if source.kind in ("holding", "strategy"):
                lines += _data("Notes", map(self.quote, source.notes))
            else:
                lines += (self.quote(note)[1:-1] for note in source.notes if len(note) <= self.width)
            lines += self._links(source)
        return lines

    def _links(self, source: Source) -> list[str]:
        most = self.headlines if source.kind == "news" else self.filings
        lines = [
            f"{link.day} {self.quote(link.publisher)}: {self.quote(link.headline)}" for link in source.links[:most]
        ]
        if source.kind != "news":
            return _data("Filings", lines)
        own = int(source.figures.get("own_stories", most))
        return _data("Headlines", lines[:own]) + _data("Headlines that mention it in passing, if at all", lines[own:])

    def turns(self, turns: Sequence[Turn], speaker: Role | None = None, round_: int = 1) -> list[str]:
        """Only the turns that nobody has yet answered keep their claims.

        A judge, who is no `speaker`, reads every summary in full, as does a speaker in the first round. After that, a
        speaker gets the others' last round in full, and a recap of the opening reports and of its own turns.
        """
        latest, lines = {turn.role: turn for turn in turns}, []
        debated = any(turn.role in RESEARCHERS for turn in turns)
        for turn in turns:
            if turn.stance in ("failed", "unavailable"):
                lines.append(f"{turn.role}: no report")
                continue
            is_latest, is_own = latest[turn.role] is turn, turn.role == speaker
            if speaker and not (is_latest or is_own or self.whole_debate):
                continue
            to_answer = is_latest and not is_own and turn.role in (*RESEARCHERS, *RISK_VOICES)
            in_full = round_ == 1 or to_answer or self.whole_debate
            summary = turn.summary if in_full else shorten(without_labels(turn.summary), RECAP_CHARS)
            when = f", round {turn.round}" if turn.round > 1 else ""
            lines.append(f"{turn.role}{when} ({turn.stance}): {self.quote(summary)}")
            if self.claims and is_latest and (turn.role in RESEARCHERS or (self.analysts_claims and not debated)):
                lines += [f"- {self.quote(claim.text)} [{claim.source}]" for claim in turn.claims]
        return _data("Said so far", lines)

    def book(self, briefing: Briefing, studies: Sequence[Study]) -> list[str]:
        buying = "allowed" if briefing.may_buy else "switched off"
        lines = [
            f"The book on {briefing.day}: equity {briefing.equity:.0f}, cash {briefing.cash:.0f}, buying {buying}."
        ]
        studied = {study.symbol for study in studies}
        holdings = sorted(briefing.holdings, key=lambda held: (held.symbol not in studied, -held.qty * held.price))
        for held in holdings[:MOST_HOLDINGS]:
            sector, value = self.quote(held.sector or "no sector"), held.qty * held.price
            lines.append(
                f"Held: {held.symbol}, {sector}, value {value:.0f}, cost {held.average_cost}, price {held.price}"
                + (f"; {held.owners_qty} of {held.qty} are the owner's and cannot be traded" if held.owners_qty else "")
            )
        if more := holdings[MOST_HOLDINGS:]:
            lines.append(f"Held: {len(more)} more.")
        return lines + _data("The owner's notes", map(self.quote, briefing.notes))

    def findings(self, briefing: Briefing, studies: Sequence[Study]) -> list[str]:
        dossiers, lines = {dossier.symbol: dossier for dossier in briefing.dossiers}, []
        setting: dict[str, float] = {}
        for study in studies:
            if view := study.assessment:
                dossier, figures = dossiers[study.symbol], dict[str, float]()
                for source in study.sources:
                    figures |= source.figures if source.kind == "strategy" else _only(source.figures, RISK_FIGURES)
                    setting |= _only(source.figures, SETTING_FIGURES)
                lines += [
                    f"{study.symbol}, {self.quote(dossier.name)}, {self.quote(dossier.sector or 'no sector')}: "
                    f"{view.rating}, confidence {view.confidence:g}, review {view.review_date}. {_figures(figures)}",
                    f"- for: {self.quote(view.thesis)}",
                    f"- against: {self.quote(view.counterargument)}",
                ]
        return ([f"The market: {_figures(setting)}"] if setting else []) + _data("Research", lines)

    def ideas(self, ideas: Sequence[TradeIdea]) -> list[str]:
        sizes = {idea.symbol: f" ({idea.size})" if idea.action == "buy" else "" for idea in ideas}
        return _data(
            "The trader's ideas", (f"{i.action} {i.symbol}{sizes[i.symbol]}: {self.quote(i.reason)}" for i in ideas)
        )

    def memory(self, briefing: Briefing) -> list[str]:
        if not self.background:
            return []
        lessons = _data("Closed positions", (self.quote(lesson.line()) for lesson in briefing.lessons))
        return lessons + _data("Method notes", [self.quote(briefing.method)] if briefing.method else [])

    def record(self, text: str) -> list[str]:
        """Lays out the ledger's record that a question is about. A short prompt cuts this part last."""
        whole = Detail(max(self.width, len(text)), claims=False, background=False)
        return whole.text("From the ledger", text) if text else []

    def text(self, title: str, text: str) -> list[str]:
        return _data(title, [self.quote(text)])


# These levels of detail are tried in turn, until the prompt fits the model's limit.
LAYOUTS = (
    Detail(MAX_SUMMARY_CHARS, claims=True, background=True),
    Detail(300, claims=True, background=True),
    Detail(300, claims=False, background=False),
    Detail(140, claims=False, background=False, headlines=5, filings=2),
    Detail(60, claims=False, background=False, headlines=2, filings=0),
)
_DEEP = Detail(
    MAX_SUMMARY_CHARS,
    claims=True,
    background=True,
    headlines=20,
    filings=15,
    whole_debate=True,
    analysts_claims=True,
)


def layouts(settings: AgentSettings) -> tuple[Detail, ...]:
    return (_DEEP, *LAYOUTS) if settings.depth == "deep" else LAYOUTS


def answer_scale(task: Task, settings: AgentSettings) -> int:
    """How many times the usual length an answer may have. A role with the owner's own prompt has the most room."""
    if task == "lesson":
        return 1  # A lesson stays short, since it is one line in later prompts.
    return OWN_PROMPT_SCALE if task in settings.prompts else DEEP_SCALE if settings.depth == "deep" else 1


def length_rule(task: Task, settings: AgentSettings) -> str:
    """Returns the sentence that limits an answer's length, or "" if the owner's own prompt decides that."""
    if task in settings.prompts or task == "lesson":
        return ""
    scale = answer_scale(task, settings)
    summary = f"summary is your own conclusion and its reason, in full sentences and at most {60 * scale} words."
    if task == "research_manager":
        return f"Write each text in full sentences of your own, under {40 * scale} words."
    if task == "answer":
        return f"Use at most {100 if scale == 1 else 160} words."
    if task == "trader":
        return f"{summary} Give one sentence of reason for each idea, with no price or quantity."
    if task in (*RISK_VOICES, "risk_manager"):
        return summary
    return (
        f"Give up to {'three' if scale == 1 else 'six'} claims, each on a different fact. A claim's text is one "
        f"sentence that names a figure and its value, or tells what a headline reports. {summary}"
    )


def _only(figures: dict[str, float], names: Sequence[str]) -> dict[str, float]:
    return {name: figures[name] for name in names if name in figures}


def _figures(figures: dict[str, float]) -> str:
    return " ".join(f"{name}={value:.12g}" for name, value in figures.items())


def _data(title: str, lines: Iterable[str]) -> list[str]:
    body = list(lines)
    return [f"{title}:", "<data>", *body, "</data>"] if body else []
