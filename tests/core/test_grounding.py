from datetime import UTC, date, datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bot.core.briefing import Dossier
from bot.core.calendar import Calendar
from bot.core.evidence import Assessment, Claim, Link, Source, Study, Turn
from bot.core.grounding import ungrounded
from bot.core.market import STOCKS
from bot.core.policy import AgentSettings
from bot.research.debate import study
from bot.research.heuristic import Heuristic

DAY = date(2026, 3, 2)
MARKET = {"close": 197.8, "sma_50": 188.42, "sma_200": 171.3, "atr_14": 3.4, "rsi_14": 61.2}
MARKET |= {"return_20d_pct": 6.37, "volatility_20d_pct": 27.9, "below_year_high_pct": 2.1, "days_to_earnings": 45}
MARKET |= {"benchmark_volatility_20d_pct": 12.5, "return_5d_pct": -1.2}
HEADLINES = ["Analyst lifts target to $245 as services grow 43%", "A $4.2B buyback, and 1,500 jobs go"]
COMPANY = {
    "market_value_usd_bn": 2950.4,
    "net_income_usd_m": -812.5,
    "debt_to_equity": 0.48,
    "price_to_earnings_x": 31.4,
}


def source(kind, figures, headlines=()):
    links = [Link(day=DAY, headline=text, publisher="Wire", url="https://news.example/") for text in headlines]
    when = {"as_of": DAY, "fetched_at": datetime(2026, 3, 2, 13, tzinfo=UTC)}
    return Source(id=f"A:{kind}", symbol="A", kind=kind, origin="test", figures=figures, links=links, **when)


def faults(claim="It rises.", thesis="It rises.", invalidation="It falls.", market=MARKET, cites="A:market"):
    sources = [source("market", market), source("news", {}, HEADLINES), source("fundamentals", COMPANY)]
    sources.append(source("social", {"bullish_posts": 18, "bearish_posts": 6}))
    turn = Turn(role="bull", stance="bullish", summary="Up.", claims=[Claim(text=claim, source=cites)])
    prose = {"thesis": thesis, "invalidation": invalidation, "counterargument": "None.", "unknowns": []}
    view = Assessment(rating="candidate", confidence=0.7, review_date=DAY, **prose)
    return ungrounded(Study(symbol="A", sources=sources, turns=[turn], assessment=view))


@pytest.mark.parametrize(
    "text",
    [
        "It closed at $197.80, or about $200, with support at 188.",
        "The price is above the 50-day average and over its 200 day average of 171.30.",
        "It trades above the 50 and 200-day averages. Close 197.8 > SMA 50 (188.42) > sma_200.",
        "The price is above the 50‑day SMA, and the close is above the 200–day too.",
        "It is up 6.4% in 20 days, or 6% rounded, with volatility of about 30%.",
        "It sits 5% above its 50-day average and 15.5 percent above the 200-day; $9.38 above the first.",
        "RSI is above 60 and the RSI level of 61 stays below 70.",
        "It closed on 2026-02-27, reports on March 12, 2026, and made its low in 2025.",
        "It closed 3 of the last 5 sessions higher, on 8 headlines, in Q3 FY25, beside the S&P 500.",
        "A broker's target of 245 rests on 43% growth in services.",
        "75% of posts are bullish. It moves $3.40, or 1.7%, a day.",
        "It is near its 52-week high of $202.04. A $4.2 billion buyback helps. I am 80% confident.",
        "The stop is 2 ATR away, the target is 2x that, and the average of 14 days is calm.",
        "Price above 50‑ and 200‑day SMAs. It trades above the 50/200‑day averages, and holds above the 50 & 200 SMA.",
        "RSI of 61.2 is elevated, close to 70. RSI is firm, and a move above 70 would be stretched.",
        "Debt is modest, with D/E low at 0.48. The bullish count is high (18), and it is up 6.37\u202f%.",
        "It is worth $2.95 trillion, or $2,950B, or about 3 trillion dollars, or USD 2.95e12, or $2.95×10¹².",
        "It lost $812.5M, or -$0.8 billion, and will buy back four point two billion dollars, or $4,200 million.",
        "It closed at 197,80, up 6,4 %, or 637 bps, or six percent, and moves 340 cents a day. It is worth $2.950,4bn.",
        "It closed at ＄１９７．８, or **197.80**, or 197¾, or one hundred and ninety-eight dollars.",
        "It is at 31x earnings, with a P/E of 31.4. It cuts 1.5k jobs, or 1\u202f500. It is down 2.1% from its high.",
        "One of two risks is the Boeing 737, in its 10-K and an 8K of 3/2/2026 at 09:30, item 2.02, for the 3m ahead.",
        "Earnings are in 45 days. The current price is 197.8. The benchmark's volatility is 12.5%.",
        "The market is calm, and its own 20-day volatility is 27.9%.",
        "Its 5-day return is -1.2%, with return_20d_pct at 6.37. The premium to the 50-day average is 5%.",
        "It ranges from $188-198, and its RSI(14) is 61. A buyback of $4.2-billion is due on the 15th, or Apr. 15-16.",
    ],
)
def test_honest_prose_is_grounded(text):
    assert faults(claim=text, thesis=text, invalidation=text) == []


@pytest.mark.parametrize(
    ("text", "number"),
    [
        ("Strong support at 125.", "$125"),
        ("It cites a support level of 125", "$125"),
        ("The 125 support held.", "$125"),
        ("Support: 125", "$125"),
        ("Support at 120-125.", "$120"),
        ("Resistance is near 1,250.50 now.", "$1,250.50"),
        ("It is worth $61.", "$61"),
        ("It closed at 43 dollars.", "$43"),
        ("RSI is calm, and the stock holds above 125.", "$125"),
        ("RSI is calm, and it has support at 25.", "$25"),
        ("It is near its 52-week high of 260.", "$260"),
        ("Support at 125, 200-day trend intact.", "$125"),
        ("Revenue grew 55%.", "55%"),
        ("It is up 245 percent.", "245%"),
        ("It moved -6.4% in 20 days.", "-6.4%"),
        ("It fell 6.4% in 20 days.", "6.4%"),
        ("A is at 377.15.", "377.15"),
        ("It is at 61.20.", "$61.20"),
        ("It has an RSI of 70.", "70"),
        ("It has an RSI of 43.", "43"),
        ("Its volatility is 6.37%.", "6.37%"),
        ("Benchmark volatility is 27.9%.", "27.9%"),
        ("The 50-day average is $171.30.", "$171.30"),
        ("Its 5-day return is 6.4%.", "6.4%"),
        ("It gained 6.4% over the last 5 days.", "6.4%"),
        ("The latest price for A is 188.42.", "188.42"),
        ("The volatility of the benchmark is 27.9%.", "27.9%"),
        ("return_20d_pct = 43", "43"),
        ("The change in price today is -1.2%.", "-1.2%"),
        ("It closed at $197.30.", "$197.30"),
        ("It made a 6.37% increase from the previous close.", "6.37%"),
        ("return_5d_pct=6.37", "6.37"),
        ("It reports earnings in 18 days.", "18"),
        ("A buyback of $42B.", "$42B"),
        ("A buyback of $4.2M.", "$4.2M"),
        ("A buyback of €4.2B.", "€4.2B"),
        ("It pays $4.20 a share.", "$4.20"),
        ("It is worth $245 billion.", "$245 billion"),
        ("Sales reached 870.0 billion USD.", "$870.0 billion"),
        ("Sales reached 870bn.", "870BN"),
        ("It earned +$812.5M.", "+$812.5M"),
        ("An order of twelve billion dollars.", "$twelve billion"),
        ("An order of half a billion dollars.", "$half a billion"),
        ("Sales grew fifty-five percent.", "fifty-five%"),
        ("A buyback of $2-4.2 billion.", "$2 billion"),
        ("Services grow 35-43%.", "35%"),
        ("It closed at $197.8e3.", "$197.8e3"),
        ("It closed at 61,2.", "$61,2"),
        ("It closed at $198 000.", "$198,000"),
        ("Margins widened 43 bps.", "43 bps"),
        ("It trades at 9x earnings.", "9"),
        ("It has a P/E of 45.", "45"),
        ("It cuts 15,000 jobs.", "15,000"),
        pytest.param(f"It is worth ${'9' * 400}.", f"${'9' * 400}", id="past the largest float"),
    ],
)
def test_an_invented_number_is_named_wherever_it_stands(text, number):
    for place in ("claim", "thesis", "invalidation"):
        assert any(f"states {number}," in fault for fault in faults(**{place: text})), place


def test_an_invalidation_may_set_a_threshold_that_the_price_could_meet():
    assert faults(invalidation="A close below $180, or a fall of more than 12%.") == []
    assert faults(thesis="It will not close below $180.")
    assert faults(invalidation="A close below 125.", market={"close": 2.0, "atr_14": 0.1})


def test_a_study_needs_a_claim_on_one_of_its_sources():
    assert faults(cites="A:blog") == ["no claim cites a source of A"]


prices, percentages = st.floats(0.0001, 1e6), st.floats(-99, 5000)
figures = dict.fromkeys(("close", "sma_50", "sma_200", "atr_14"), prices)
figures |= dict.fromkeys(
    ("rsi_14", "below_year_high_pct", "volatility_20d_pct", "volatility_100d_pct"), st.floats(0, 100)
)
figures |= dict.fromkeys(("return_20d_pct", "return_50d_pct", "vs_benchmark_50d_pct"), percentages)


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.fixed_dictionaries(figures | {"days_to_earnings": st.integers(0, 90)}), percentages, percentages)
def test_every_heuristic_study_is_grounded(market, growth, margin):
    sources = [
        source("market", market),
        source("fundamentals", {"revenue_growth_pct": growth, "net_margin_pct": margin}),
    ]
    dossier = Dossier(symbol="A", name="A", sector=None, qty_step=1, sources=sources, missing={})
    assert ungrounded(study(Heuristic(5), dossier, AgentSettings(), Calendar(STOCKS), DAY)) == []
