"""The debate and the ruling on the symbols that someone asked about, as data and as a Markdown report."""

from datetime import date
from typing import Any

import msgspec
from msgspec import Struct, field
from msgspec.structs import replace

from bot.core.evidence import Assessment, Source, SourceKind, Study, Usage
from bot.core.plan import BuyLevels
from bot.core.text import priced
from bot.reports.blocks import Table
from bot.reports.markdown import escape, markdown_table, turn_lines
from bot.reports.notebook import DisplayedAsMarkdown

DISCLAIMER = "This is research, not advice. No plan was stored and nothing was traded."


class Opinion(DisplayedAsMarkdown, Struct, frozen=True):
    symbol: str
    name: str
    day: date  # The trading day that the ruling is for.
    engine: str
    study: Study
    missing: dict[SourceKind, str]  # Why each absent source is unavailable.
    unsupported: list[str]  # The debate's claims that its evidence does not support.
    levels: BuyLevels | None  # The entry, exit and target prices for a buy. None if the research failed.
    earnings: date | None  # The date of the next earnings report.
    currency: str
    notes: list[str] = []
    usage: Usage | None = None

    @property
    def title(self) -> str:
        named = f"{self.name} ({self.symbol})" if self.name != self.symbol else self.symbol
        return f"{named} on {self.day}: {self.study.verdict}"

    @property
    def ruling(self) -> Assessment | None:
        """None when the research failed."""
        return self.study.assessment

    @property
    def failure(self) -> str:
        """Why there is no ruling, or empty if there is one."""
        causes = [turn.summary for turn in self.study.turns if turn.stance == "failed"]
        return "" if self.ruling else f"There is no ruling on {self.symbol}: {causes[-1] if causes else 'no answer'}"

    @property
    def summary(self) -> dict[str, Any]:
        """What `ask --json` prints."""
        return _plain(self) | {name: getattr(self.ruling, name, None) for name in ("rating", "confidence")}

    def level_words(self) -> list[str]:
        """The entry, exit and target prices as text, or three empty strings if there are none."""
        levels = msgspec.structs.astuple(self.levels) if self.levels else ()
        return [priced(level, self.currency) for level in levels] or ["", "", ""]

    def reasons(self) -> list[tuple[str, str]]:
        """The ruling, as labels and texts."""
        doubts = [("Not borne out", f"{fault}.") for fault in self.unsupported]
        if not (view := self.ruling):
            return doubts
        return [
            ("Thesis", view.thesis),
            ("Against", view.counterargument),
            ("Wrong if", view.invalidation),
            *(("Unknown", each) for each in view.unknowns),
            ("If bought", "Entry up to {}, exit at {}, target {}.".format(*self.level_words())),
            *([("Next earnings", str(self.earnings))] if self.earnings else []),
            ("Review on", str(view.review_date)),
            *doubts,
        ]

    def sections(self) -> list[str]:
        return [
            f"# {escape(self.title)}",
            escape(self.failure),
            "\n".join(f"- **{label}:** {escape(text)}" for label, text in self.reasons()),
            "## The debate",
            "\n".join(turn_lines(self.study.turns)),
            "## The evidence",
            *map(_source, self.study.sources),
            "\n".join(f"- **No {kind} evidence:** {escape(cause)}" for kind, cause in self.missing.items()),
        ]

    def markdown(self) -> str:
        return _document(self.sections(), self.engine, self.notes)


class Opinions(DisplayedAsMarkdown, Struct, frozen=True):
    """One report on several symbols. The notes and the usage are those of all the debates together."""

    opinions: list[Opinion]
    engine: str
    notes: list[str]
    usage: Usage | None
    left_out: dict[str, str] = field(default_factory=dict)  # Why a symbol had no evidence to debate.

    def only(self) -> Opinion:
        (opinion,) = self.opinions
        return replace(opinion, notes=self.notes, usage=self.usage)

    @property
    def failures(self) -> list[str]:
        return [*self.left_out.values(), *(each.failure for each in self.opinions if each.failure)]

    @property
    def summary(self) -> dict[str, Any]:
        """What `ask --json` prints."""
        return _plain(self) | {"opinions": [each.summary for each in self.opinions]}

    def table(self) -> Table:
        rows = [[each.symbol, each.study.verdict, *each.level_words(), each.earnings] for each in self.opinions]
        return Table(("Symbol", "Rating", "Entry up to", "Exit", "Target", "Next earnings"), rows)

    def markdown(self) -> str:
        overview = [markdown_table(self.table()), *map(escape, self.left_out.values())]
        sections = [section for each in self.opinions for section in each.sections()]
        return _document([*overview, *sections], self.engine, self.notes)


def _plain(value: Struct) -> dict[str, Any]:
    plain: dict[str, Any] = msgspec.to_builtins(value, enc_hook=lambda model: model.model_dump(mode="json"))
    return plain


def _document(sections: list[str], engine: str, notes: list[str]) -> str:
    footer = escape(" ".join([f"By {engine}.", *notes, DISCLAIMER]))
    return "\n\n".join(filter(None, [*sections, "---", footer])) + "\n"


def _source(source: Source) -> str:
    figures = [(name, f"{value:,.10g}") for name, value in source.figures.items()]
    headlines = [f"- {link.day}, {escape(link.publisher)}: {escape(link.headline)}" for link in source.links]
    parts = [
        f"### {source.kind.capitalize()}, as of {source.as_of}",
        f"From {escape(source.origin)}.",
        markdown_table(Table(("Figure", ">Value"), figures)) if figures else "",
        "\n".join([*(f"- {escape(note)}" for note in source.notes), *headlines]),
    ]
    return "\n\n".join(filter(None, parts))
