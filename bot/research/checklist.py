"""The heuristic's whole method: textbook tests of trend, volatility and health, each worth one point.

No number here was fitted to prices. A test whose figures are missing counts for neither side.
"""

from collections.abc import Callable, Mapping

from msgspec import Struct

from bot.core.evidence import Claim, Source, SourceKind


class Test(Struct, frozen=True):
    figures: tuple[str, ...]
    passes: Callable[..., bool]
    if_passed: str
    if_failed: str


TESTS: Mapping[SourceKind, tuple[Test, ...]] = {
    "market": (
        Test(
            ("close", "sma_50"),
            lambda close, mean: close > mean,
            "At ${0:,.2f} it is above its 50-day average of ${1:,.2f}.",
            "At ${0:,.2f} it is below its 50-day average of ${1:,.2f}.",
        ),
        Test(
            ("sma_50", "sma_200"),
            lambda short, long: short > long,
            "The long trend is up: the 50-day average is over the 200-day, at ${1:,.2f}.",
            "The long trend is down: the 50-day average is under the 200-day, at ${1:,.2f}.",
        ),
        Test(
            ("return_20d_pct",),
            lambda change: change > 0,
            "It has moved {0:+.1f}% in 20 days.",
            "Momentum has gone: {0:+.1f}% in 20 days.",
        ),
        Test(
            ("vs_benchmark_50d_pct",),
            lambda lead: lead > 0,
            "It leads the benchmark by {0:.1f} points over 50 days.",
            "The benchmark has done better: {0:+.1f} points against it over 50 days.",
        ),
        Test(
            ("below_year_high_pct",),
            lambda gap: gap < 10,
            "It is within {0:.1f}% of its highest close of the year.",
            "It is {0:.1f}% below its highest close of the year, which counts as a correction.",
        ),
        Test(
            ("rsi_14",),
            lambda rsi: rsi < 70,
            "It is not overbought, with an RSI of {0:.0f}.",
            "It is overbought, with an RSI of {0:.0f}: a buyer today is chasing.",
        ),
        Test(
            ("volatility_20d_pct", "volatility_100d_pct"),
            lambda recent, usual: recent <= usual,
            "Trading is calm: volatility is {0:.0f}% against its usual {1:.0f}%.",
            "Trading is getting rougher: volatility is {0:.0f}% against its usual {1:.0f}%.",
        ),
    ),
    "fundamentals": (
        Test(
            ("revenue_growth_pct",),
            lambda growth: growth > 0,
            "Revenue is growing, {0:+.1f}% on the year.",
            "Revenue is not growing: {0:+.1f}% on the year.",
        ),
        Test(
            ("net_margin_pct",),
            lambda margin: margin > 0,
            "It is profitable, with a net margin of {0:.1f}%.",
            "It loses money: the net margin is {0:.1f}%.",
        ),
    ),
    # Headlines and posts are reported, never scored: code cannot read them.
    "news": (),
    "social": (),
}


def score(source: Source) -> tuple[list[Claim], list[Claim]]:
    """The tests that a source passes and those that it fails, each as a claim that cites it."""
    passed: list[Claim] = []
    failed: list[Claim] = []
    for test in TESTS[source.kind]:
        try:
            figures = {name: source.figures[name] for name in test.figures}
        except KeyError:
            continue
        side, text = (passed, test.if_passed) if test.passes(*figures.values()) else (failed, test.if_failed)
        side.append(Claim(text=text.format(*figures.values()), source=source.id, figures=figures))
    return passed, failed
