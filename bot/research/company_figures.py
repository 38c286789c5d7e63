"""Figures and sentences from a company's filings: its valuation, its quarters, its 8-Ks and its insiders' trades."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import date
from math import inf

from bot.core.company import Accounts, CurrentReport, InsiderTrade
from bot.core.market import CorporateAction, split_ratio
from bot.core.policy import Universe
from bot.research.price_figures import change_pct

# What the items of a Form 8-K mean. Those left out, such as 9.01 for exhibits, tell an investor nothing.
ITEMS = {
    "1.01": "a material agreement",
    "1.02": "the end of a material agreement",
    "1.03": "bankruptcy or receivership",
    "1.05": "a cybersecurity incident",
    "2.01": "a completed acquisition or disposal",
    "2.02": "results",
    "2.03": "new debt",
    "2.04": "debt falling due early",
    "2.05": "restructuring costs",
    "2.06": "an impairment",
    "3.01": "a delisting notice or a change of listing",
    "3.02": "an unregistered sale of shares",
    "3.03": "a change in shareholders' rights",
    "4.01": "a change of auditor",
    "4.02": "past accounts can no longer be relied on",
    "5.01": "a change of control",
    "5.02": "a change of directors or officers, or of their pay",
    "5.03": "a change of bylaws or fiscal year",
    "5.07": "a shareholders' vote",
    "7.01": "a public disclosure",
    "8.01": "another event",
}
# The range outside which a figure is a filing's error, or comes from a divisor so near zero that it means nothing.
PLAUSIBLE = {
    "market_value_usd_bn": (0.001, 50_000),
    "price_to_earnings_x": (0.2, 2000),
    "price_to_sales_x": (0.01, 2000),
    "price_to_cash_flow_x": (0.1, 2000),
    "price_to_free_cash_flow_x": (0.1, 2000),
    "net_margin_pct": (-10_000, 1000),
    "operating_cash_margin_pct": (-10_000, 1000),
    "revenue_growth_pct": (-99, 10_000),
    "last_quarter_growth_pct": (-99, 10_000),
    "debt_to_equity": (0, 500),
}
# If the figure on the left is implausible, those on the right are dropped too, as they share an input with it.
_CASTS_DOUBT_ON = {
    "price_to_earnings_x": ("net_margin_pct",),
    "price_to_cash_flow_x": ("operating_cash_margin_pct", "price_to_free_cash_flow_x"),
    "price_to_sales_x": ("net_margin_pct", "operating_cash_margin_pct"),
    "net_margin_pct": ("price_to_earnings_x",),
}


def plausible(figures: Mapping[str, float]) -> dict[str, float]:
    """Leaves out each figure that is out of range, and those that are made from the same amount."""
    failed = {name for name, value in figures.items() if not _is_in_range(name, value)}
    multiples = {name for name in figures if name.startswith("price_to_")}
    if "market_value_usd_bn" in failed or 2 * len(failed & multiples) > len(multiples) > 1:
        # All of these depend on the share count, so that is probably wrong.
        failed |= {"market_value_usd_bn", *multiples}
    else:
        failed |= {other for name in failed for other in _CASTS_DOUBT_ON.get(name, ())}
    return {name: value for name, value in figures.items() if name not in failed}


def _is_in_range(name: str, value: float) -> bool:
    low, high = PLAUSIBLE.get(name, (-inf, inf))
    return low <= value <= high


def all_figures(accounts: Accounts, value: Mapping[str, float]) -> dict[str, float]:
    """Returns every figure of the accounts and their `valuation`, including any implausible ones."""
    return {**value, **accounts.ratios, **_trend_figures(accounts)}


def figures_and_notes(accounts: Accounts, value: Mapping[str, float]) -> tuple[dict[str, float], list[str]]:
    """Returns the figures and notes that a model is given about a company's accounts and their `valuation`."""
    figures = all_figures(accounts, value)
    shown = plausible(figures)
    withheld = [name for name in figures if name not in shown]
    notes = _trend_notes(accounts, withheld)
    if withheld:
        notes.append(f"Unavailable, as the filings give no plausible value: {', '.join(withheld)}.")
    return shown, notes


def valuation(
    symbol: str, accounts: Accounts, price: float, day: date, actions: Iterable[CorporateAction], universe: Universe
) -> dict[str, float]:
    """The market value and the price multiples. `price` is adjusted for splits up to `day`.

    A loss gets no multiple, since a negative one would read as cheap.
    """
    # A share class such as BRK.B may be worth only a fraction of the share that the company's filings count.
    if "." in symbol or not (shares := accounts.shares_on(day, actions)):
        return {}
    # A price that is adjusted for a later split would make the stock look cheap, so the adjustment is undone.
    if (adjusted_for := universe.adjusted_for.get(symbol, ())) is None:
        return {}
    value = price * shares * float(split_ratio(adjusted_for, accounts.shares_day))
    amounts = {
        "price_to_earnings_x": accounts.profit,
        "price_to_sales_x": accounts.revenue,
        "price_to_cash_flow_x": accounts.operating_cash,
        "price_to_free_cash_flow_x": accounts.free_cash,
    }
    multiples = {name: round(value / amount, 2) for name, amount in amounts.items() if amount and amount > 0}
    return {"market_value_usd_bn": round(value / 1e9, 3 if value < 1e10 else 1), **multiples}


def _trend_figures(accounts: Accounts) -> dict[str, float]:
    quarters = accounts.quarters
    if len(quarters) < 5 or quarters[-5].revenue <= 0:
        return {}
    return {"last_quarter_growth_pct": change_pct(quarters[-1].revenue, quarters[-5].revenue)}


def _trend_notes(accounts: Accounts, withheld: Sequence[str]) -> list[str]:
    if len(quarters := accounts.quarters) < 2 or any(name.endswith("growth_pct") for name in withheld):
        return []
    revenues = ", ".join(_amount(quarter.revenue, accounts.currency) for quarter in quarters)
    notes = [f"Revenue by quarter, oldest first, to {accounts.end}: {revenues}."]
    margins = [q.profit / q.revenue for q in quarters if q.profit is not None and q.revenue > 0]
    margins = [margin for margin in margins if _is_in_range("net_margin_pct", 100 * margin)]
    if len(margins) == len(quarters) and "net_margin_pct" not in withheld:
        notes.append(f"Net margin in those quarters: {', '.join(f'{margin:.0%}' for margin in margins)}.")
    return notes


def insider_figures(trades: Sequence[InsiderTrade]) -> dict[str, float]:
    figures: dict[str, float] = {}
    for side, amount, people in (("buy", "purchases", "buyers"), ("sell", "sales", "sellers")):
        own = [trade for trade in trades if trade.side == side]
        figures[f"insider_{amount}_usd_m"] = round(sum(trade.value_usd for trade in own) / 1e6, 3)
        if own:
            figures[f"insider_{people}"] = len({trade.owner for trade in own})
    return figures


def report_text(report: CurrentReport) -> str:
    return "; ".join(ITEMS[item] for item in report.items if item in ITEMS)


def trade_text(trade: InsiderTrade) -> str:
    return f"{trade.title} {'bought' if trade.side == 'buy' else 'sold'} shares worth {_amount(trade.value_usd, 'USD')}"


def _amount(value: float, currency: str) -> str:
    """Formats dollars to three significant figures, as in $94.9B."""
    value = float(f"{value:.3g}")
    size, letter = next((each for each in ((1e9, "B"), (1e6, "M"), (1e3, "K")) if abs(value) >= each[0]), (1, ""))
    sign, number = "-" if value < 0 else "", f"{abs(value) / size:g}{letter}"
    return f"{sign}${number}" if currency == "USD" else f"{sign}{number} {currency}"
