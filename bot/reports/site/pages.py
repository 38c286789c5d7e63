"""Renders the site. Each page carries its own style and script, and its policy allows those two and nothing else."""

from base64 import b64encode
from collections.abc import Iterator
from functools import partial
from hashlib import sha256
from importlib.resources import files
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from bot.core.money import plain
from bot.core.text import counted, dollars, minus, priced
from bot.reports.journal import LABELS
from bot.reports.reviews import review_lines, review_title
from bot.reports.site import charts, wording
from bot.reports.site.csv_files import fills_csv, trades_csv
from bot.reports.site.decisions import Decisions, address, by_part
from bot.reports.site.holdings import holdings_of
from bot.reports.site.record import Record, Site
from bot.reports.site.runs import runs_of

TABS = ("holdings", "decisions", "trades", "score", "funnel", "runs")
_FILTERS = (
    *(wording.figure, wording.gain, wording.long_day, wording.moment, wording.month_name),
    *(wording.sale_reason, wording.stop_meaning, wording.tone, wording.web_link, wording.whole_dollars, wording.words),
    *(wording.standing_words, by_part, counted, dollars, minus, plain, priced, review_lines, review_title),
)


def render_site(site: Site) -> dict[str, str]:
    """Each file's path and text."""
    render = partial(_render, _environment(site))
    made = {"index.html": render("overview.html", record=None), "badge.svg": render("badge.svg")}
    for record in site.records:
        for name, template, context in _profile_pages(record, site):
            made[f"{record.name}/{name}.html"] = render(f"{template}.html", record=record, **context)
        made[f"{record.name}/trades.csv"], made[f"{record.name}/fills.csv"] = trades_csv(record), fills_csv(record)
    return made


def _profile_pages(record: Record, site: Site) -> Iterator[tuple[str, str, dict[str, Any]]]:
    decisions = Decisions(record)
    months, addresses = decisions.months, decisions.addresses
    latest: dict[str, Any] = {"months": [], "month": "", "days": []}
    for month in months:
        latest = {"months": months, "month": month, "days": decisions.of_month(month)}
        yield f"decisions-{month}", "decisions", latest | {"is_index": False}
    yield "decisions", "decisions", latest | {"is_index": True}
    yield "holdings", "holdings", {"held": holdings_of(record, site) if record.entries else None, "known": addresses}
    yield "trades", "trades", {"known": addresses}
    yield "score", "score", {}
    yield "funnel", "funnel", {}
    yield "runs", "runs", {"runs": runs_of(record)}


def _render(environment: Environment, template: str, **context: Any) -> str:
    return environment.get_template(template).render(context, tab=template.removesuffix(".html"))


def _environment(site: Site) -> Environment:
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.filters |= {each.__name__: each for each in _FILTERS}
    style, script = ((files(__package__) / name).read_text("utf-8") for name in ("style.css", "script.js"))
    environment.globals |= {
        "site": site,
        "style": Markup(style),
        "script": Markup(script),
        "policy": f"default-src 'none'; style-src {_hash(style)}; script-src {_hash(script)}; img-src data:; "
        "base-uri 'none'; form-action 'none'",
        "labels": list(dict.fromkeys(LABELS[each.board.label] for each in site.records if each.board.label)),
        "TABS": TABS,
        "SWITCHES": wording.SWITCHES,
        "address": address,
        "charts": charts,
        "spread": charts.spread,
    }
    return environment


def _hash(source: str) -> str:
    return f"'sha256-{b64encode(sha256(source.encode()).digest()).decode()}'"
