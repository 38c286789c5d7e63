"""A backtest's report, for the terminal or a notebook."""

from bot.analytics.figures import Figures
from bot.core.market import CRYPTO, USD
from bot.core.plan import WEIGHTS_ENGINE
from bot.core.text import counted
from bot.reports.blocks import Block, Heading, Line
from bot.reports.figures import side_by_side
from bot.reports.journal import LABELS
from bot.simulation.results import AsWritten, Summary


def summary_blocks(summaries: list[Summary]) -> list[Block]:
    """Lays out backtests of the same prices and days side by side, with their benchmark."""
    first = summaries[0]
    name = first.strategy.rpartition(" ")[0]
    results: list[tuple[str, Figures]] = [(summary.profile, summary) for summary in summaries]
    if first.as_written:
        results = [(f"{name} as written", first.as_written), (f"{name} under {first.profile}", first)]
    elif first.engine == WEIGHTS_ENGINE:
        results = [(name, first)]
    if first.benchmark_figures:
        basis = "dividends reinvested" if first.benchmark_basis == "total_return" else "by price alone"
        held = "held" if first.benchmark == CRYPTO.benchmark else basis
        results.append((f"{first.benchmark}, {held}", first.benchmark_figures))
    size = f"{counted(first.trading_days, 'trading day')}, {counted(first.symbols, 'symbol')}"
    size += f", in {first.currency}" if first.currency != USD else ""
    blocks: list[Block] = [
        Heading(f"{first.first_day} to {first.last_day}: {size}"),
        Line(f"{LABELS[first.label]} Engine: {first.engine}. Strategy: {first.strategy}.", "yellow"),
        side_by_side(results),
    ]
    if first.as_written:
        blocks.append(Line(_difference(first, first.as_written), label="What made the difference:"))
    for summary in summaries:
        name = f" ({summary.profile})" if summaries[1:] else ""
        for label, counts in (("Refused", summary.refusals), ("Days with no room", summary.held_back)):
            if counts:
                blocks.append(Line(", ".join(f"{code} {n}" for code, n in counts.items()), label=f"{label}{name}:"))
    blocks.append(Line(first.costs, label="Costs:"))
    if not first.benchmark_figures:
        cause = (
            f"the data has no prices for {first.benchmark}" if first.benchmark else f"{first.currency} has no default"
        )
        blocks.append(Line(f"none, as {cause}. --benchmark names one.", label="Benchmark:"))
    blocks += [Line(rule, label="Rule off:") for rule in first.rules_off]
    return blocks + [Line(note, label="Note:") for summary in summaries[:1] for note in summary.notes]


def _difference(summary: Summary, as_written: AsWritten) -> str:
    causes = [f"{setting} on {counted(days, 'day')}" for setting, days in as_written.limits.items()]
    if summary.engine != WEIGHTS_ENGINE:
        causes.insert(0, "the debate, which chose and sized each buy and gave it an exit level and a target")
    return (
        f"{'; '.join(causes)}." if causes else "no limit cut, refused or sold anything: only drift_pct and round_fills."
    )
