"""Renders the dashboard. Each page embeds its style and script, and its Content-Security-Policy allows no other."""

from base64 import b64encode
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from hashlib import sha256
from importlib.resources import files
from itertools import groupby
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from bot.core.money import plain
from bot.core.text import counted, currency_sign, dollars, minus, model_cost, priced
from bot.league.table import ORDER
from bot.reports import league
from bot.reports.figures import MEASURES, measure_text
from bot.reports.journal import LABELS
from bot.reports.rebalances import cut_words, share
from bot.reports.refusals import why_held_back, why_stopped
from bot.reports.reviews import review_lines, review_title
from bot.reports.site import charts, wording
from bot.reports.site.csv_files import cash_csv, fills_csv, trades_csv
from bot.reports.site.decisions import Decision, by_part, decisions_of, figure_list
from bot.reports.site.holdings import holdings_of
from bot.reports.site.race import race
from bot.reports.site.record import Record, Site, runs_of
from bot.reports.site.symbols import symbol_views
from bot.reports.site.trades import TradeView, entrant_page, items_by_symbol, symbol_page, trade_views
from bot.reports.site.watchlist import watchlist_pages
from bot.reports.timeline import STOPS_OFF

TABS = ("holdings", "trades", "decisions", "symbols", "score", "funnel", "runs")
_FILTERS = (
    measure_text,
    *(wording.figure, wording.gain, wording.long_day, wording.moment, wording.month_name, wording.spans),
    *(wording.sale_reason, wording.tone, wording.web_link, wording.whole_dollars, wording.with_code, wording.words),
    *(wording.standing_words, by_part, counted, dollars, minus, plain, priced, review_lines, review_title),
    *(wording.standing_tone, wording.upper_first, figure_list, symbol_page, why_stopped),
    *(league.correlation, league.evidence, league.league_standing, league.league_warnings, league.rules_note),
    *(league.entrant_dates, league.entrant_standing, league.entrant_trouble, league.unlisted, league.week_note),
    *(cut_words, entrant_page, model_cost, share, why_held_back, wording.action_name),
)
Page = tuple[str, str, dict[str, Any]]  # A page's file name, its template and the template's context.
RunJobs = Callable[[Sequence[Callable[[], str]]], list[str]]


def plan_site(site: Site, run_jobs: RunJobs) -> dict[str, Callable[[], str]]:
    """Maps each file's path to a function that renders it. `run_jobs` runs such functions in parallel, in order."""
    environment = _environment(site)
    render, all_trades, all_symbols = partial(_render, environment), {}, []
    jobs: dict[str, Callable[[], str]] = {"badge.svg": partial(render, "badge.svg")}
    for record in site.records:
        for name, template, context in _profile_pages(record, site, environment, run_jobs):
            jobs[f"{record.name}/{name}"] = partial(render, f"{template}.html", record=record, **context)
            if template == "trades":
                all_trades[record.name] = context["trades"]
            elif template == "symbols":
                all_symbols += [(record.name, each) for each in context["symbols"]]
        for name, sheet in (("trades", trades_csv), ("fills", fills_csv), ("cash", cash_csv)):
            jobs[f"{record.name}/{name}.csv"] = partial(sheet, record)
    jobs["league.html"] = partial(render, "league.html", record=None)
    watched_pages = {}
    for path, template, context in watchlist_pages(site.watchlist, site.watchlist_fault):
        jobs[path] = partial(render, template, record=None, **context)
        if "symbol" in context:
            watched_pages[context["symbol"]] = path
    jobs["find.html"] = partial(render, "find.html", record=None, symbols=all_symbols, watched_pages=watched_pages)
    for row in site.league.entrants if site.league else ():
        jobs[entrant_page(row.name)] = partial(render, "entrant.html", record=None, row=row, tab="league")
    jobs["index.html"] = partial(render, "overview.html", record=None, trades=all_trades)
    return jobs


def _profile_pages(record: Record, site: Site, environment: Environment, run_jobs: RunJobs) -> Iterator[Page]:
    items = items_by_symbol(record)
    trades: list[TradeView] = trade_views(record, items)
    decisions = decisions_of(record, items, trades)
    # A decision is shown under its month, its symbol and its trade, and is rendered once.
    macros: Any = environment.get_template("decision.html").module
    steps = [partial(macros.steps, each, record.board.accountability.horizon_days) for each in decisions]
    for each, html in zip(decisions, run_jobs(steps), strict=True):
        each.html = html
    held = holdings_of(record, site, trades) if record.entries else None
    rows = {row.symbol: row for row in held.positions} if held else {}
    symbols = symbol_views({symbol: [] for symbol in rows} | items, trades, decisions)
    for name, template, context in _month_pages(record, decisions):
        yield name, template, context | {"pages": symbols}
    for trade in trades:
        own = [each for symbol in trade.history.symbols for each in symbols[symbol].decisions if each.trade is trade]
        row = rows.get(trade.symbol) if trade.is_open else None
        yield trade.page, "trade", {"trade": trade, "row": row, "decisions": own, "tab": "trades"}
    for symbol, view in symbols.items():
        row = rows.get(view.trades[-1].symbol if view.trades and view.trades[-1].is_open else symbol)
        yield symbol_page(symbol), "symbol", {"view": view, "row": row, "tab": "symbols"}
    yield "symbols.html", "symbols", {"symbols": symbols.values()}
    yield "holdings.html", "holdings", {"held": held}
    yield "trades.html", "trades", {"trades": trades}
    yield "ideas.html", "ideas", {"decisions": decisions, "tab": "funnel"}
    yield "score.html", "score", {}
    yield "funnel.html", "funnel", {}
    yield "runs.html", "runs", {"runs": runs_of(record)}


def _month_pages(record: Record, decisions: list[Decision]) -> Iterator[Page]:
    ideas = {day: list(found) for day, found in groupby(decisions, key=lambda each: each.idea.day)}
    rebalances = {day.day: day.rebalance for day in record.days if day.rebalance}
    months = {month: list(days) for month, days in groupby(sorted({*ideas, *rebalances}), lambda day: str(day)[:7])}
    latest: dict[str, Any] = {"months": [], "month": "", "days": []}
    for month, found in months.items():
        days = [(day, ideas.get(day, []), rebalances.get(day)) for day in found]
        latest = {"months": list(months), "month": month, "days": days[::-1]}
        yield f"decisions-{month}.html", "decisions", latest | {"is_index": False}
    yield "decisions.html", "decisions", latest | {"is_index": True}


def _render(environment: Environment, template: str, **context: Any) -> str:
    return environment.get_template(template).render({"tab": template.removesuffix(".html")} | context)


def page_environment() -> Environment:
    """The template environment for any page in the site's style."""
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
        optimized=False,  # Jinja's constant folding takes longer than it saves here.
    )
    environment.filters |= {each.__name__: each for each in _FILTERS}
    style, script = ((files(__package__) / name).read_text("utf-8") for name in ("style.css", "script.js"))
    environment.globals |= {
        "style": Markup(style),
        "script": Markup(script),
        "policy": f"default-src 'none'; style-src {_hash(style)}; script-src {_hash(script)}; img-src data:; "
        "base-uri 'none'; form-action 'none'",
        "LABELS": LABELS,
        "MEASURES": MEASURES,
        "ORDER": ORDER,
        "PICKS_NOTE": league.PICKS_NOTE,
        "TABS": TABS,
        "STOPS_OFF": STOPS_OFF,
        "STANDINGS": wording.STANDINGS,
        "SWITCHES": wording.SWITCHES,
        "zip": zip,
        "currency_sign": currency_sign,
        "charts": charts,
        "race": race,
        "spread": charts.spread,
    }
    return environment


def _environment(site: Site) -> Environment:
    environment = page_environment()
    labels = list(dict.fromkeys(LABELS[each.board.label] for each in site.records if each.board.label))
    environment.globals |= {"site": site, "labels": labels}
    # Thousands of pages share a few headers and one footer.
    frame: Any = environment.get_template("frame.html").module
    environment.globals |= {"header": cache(frame.header), "footer": cache(frame.footer)}
    return environment


def _hash(source: str) -> str:
    return f"'sha256-{b64encode(sha256(source.encode()).digest()).decode()}'"
