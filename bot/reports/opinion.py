"""The debate and the ruling on one symbol that someone asked about, as data and as a Markdown report."""

from datetime import date
from typing import Any

import msgspec
from msgspec import Struct

from bot.core.evidence import Assessment, Source, SourceKind, Study, Usage
from bot.reports.markdown import escape, turn_lines

DISCLAIMER = "This is research, not advice. No plan was stored and nothing was traded."


class Opinion(Struct, frozen=True):
    symbol: str
    name: str
    day: date  # The trading day that the ruling is for.
    engine: str
    study: Study
    missing: dict[SourceKind, str]  # Why each absent source is unavailable.
    unsupported: list[str]  # What the gateway's grounding check would object to.
    notes: list[str]
    usage: Usage | None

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
        plain: dict[str, Any] = msgspec.to_builtins(self, enc_hook=lambda model: model.model_dump(mode="json"))
        return plain | {name: getattr(self.ruling, name, None) for name in ("rating", "confidence")}

    def reasons(self) -> list[tuple[str, str]]:
        """The ruling, as labels and texts."""
        doubts = [("Not borne out", f"{fault}.") for fault in self.unsupported]
        if not (view := self.ruling):
            return doubts
        case = [("Thesis", view.thesis), ("Against", view.counterargument), ("Wrong if", view.invalidation)]
        return [*case, *(("Unknown", each) for each in view.unknowns), ("Review on", str(view.review_date)), *doubts]

    def markdown(self) -> str:
        sections = [
            f"# {escape(self.title)}",
            escape(self.failure),
            "\n".join(f"- **{label}:** {escape(text)}" for label, text in self.reasons()),
            "## The debate",
            "\n".join(turn_lines(self.study.turns)),
            "## The evidence",
            *map(_source, self.study.sources),
            "\n".join(f"- **No {kind} evidence:** {escape(cause)}" for kind, cause in self.missing.items()),
            "---",
            escape(" ".join([f"By {self.engine}.", *self.notes, DISCLAIMER])),
        ]
        return "\n\n".join(filter(None, sections)) + "\n"

    _repr_markdown_ = markdown  # For notebooks.


def _source(source: Source) -> str:
    figures = [f"| {escape(name)} | {value:,.10g} |" for name, value in source.figures.items()]
    headlines = [f"- {link.day}, {escape(link.publisher)}: {escape(link.headline)}" for link in source.links]
    parts = [
        f"### {source.kind.capitalize()}, as of {source.as_of}",
        f"From {escape(source.origin)}.",
        "\n".join(["| Figure | Value |", "|---|--:|", *figures]) if figures else "",
        "\n".join([*(f"- {escape(note)}" for note in source.notes), *headlines]),
    ]
    return "\n\n".join(filter(None, parts))
