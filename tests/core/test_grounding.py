import re
from datetime import UTC, date, datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bot.core.briefing import Dossier
from bot.core.calendar import Calendar
from bot.core.evidence import Assessment, Claim, Link, Source, Study, Turn
from bot.core.grounding import ungrounded
from bot.core.labels import Evidence
from bot.core.market import STOCKS
from bot.core.policy import AgentSettings
from bot.core.text import shorten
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


def sources(market=MARKET):
    return [source("market", market), source("news", {}, HEADLINES), source("fundamentals", COMPANY)]


def faults(claim="It rises.", thesis="It rises.", invalidation="It falls.", market=MARKET, cites="A:market"):
    turn = Turn(role="bull", stance="bullish", summary="Up.", claims=[Claim(text=claim, source=cites)])
    prose = {"thesis": thesis, "invalidation": invalidation, "counterargument": "None.", "unknowns": []}
    view = Assessment(rating="candidate", confidence=0.7, review_date=DAY, **prose)
    return ungrounded(Study(symbol="A", sources=sources(market), turns=[turn], assessment=view))


@pytest.mark.parametrize(
    "labelled",
    [
        "It closed at $197.80 [close], or about $200 [year high price 202.04 or close 197.8], over its 50-day average.",
        "It is up 6.4% [20-day return +6.37%] in 20 days, and −1.2% [5-day return] in 5 days.",
        "Sie schloss bei 197,80 $ [close] und stieg in 20 Tagen um 6,37 % [20-day return +6.37%].",
        "Sie ist 2,95 [market value $2,950.4B] Billionen wert, oder 2.950,4 [market value $2,950.4B] Mrd.",
        "Cotiza un 5% [close vs 50-day average +4.98%] sobre su media de 50 días, a 2 de marzo de 2026.",
        "Elle vaut 2\u202f950,4 [market value $2,950.4B] milliards, à 31,4x [price to earnings] ses bénéfices.",
        "收盘价197.80 [close]美元，20日涨幅6.37% [20-day return +6.37%]，高于50日均线。",
        "市值2.95万亿 [market value $2,950.4B]。",
        "2026年3月2日、終値は１９７．８ [close]ドル。42億 [headline: “A $4.2B buyback, and”]ドルの自社株買い。",
        "Fiyat 20 günde %6,37 [20-day return +6.37%] arttı.",
        "أغلق عند ١٩٧٫٨ [close] بتقلب ٢٧٫٩٪ [20-day volatility]",
        "An RSI(14) of 61 [RSI 61.2] is below 70 [RSI's overbought mark], and sma_50 is 188.42 [50-day average].",
        "Services grow 43% [headline: “as services grow 43%”], says the 10-K for Q3 FY25, unlike 3M or the S&P 500.",
        "It reports in 45 [days to earnings] days, and rose on 3 [unverified] of the last 5 days, to 2026-03-02.",
        "It ranges from $188 [50-day average 188.42]-198 [close 197.8], above the 50 and 200-day averages.",
        # A real figure that is given to the wrong subject is shown for what it is.
        "The 200-day average is $188.42 [50-day average].",
        "Benchmark volatility is 27.9% [20-day volatility], and its own is 12.5% [benchmark's 20-day volatility].",
        "It rose 1.2% [5-day return −1.2%] today, at a P/E of 20 [a period], on 2019-01-01 [unverified].",
    ],
)
def test_each_number_is_labelled_with_what_it_is_in_any_language(labelled):
    plain, evidence = re.sub(r" \[.*?\]", "", labelled), Evidence(sources())
    assert evidence.labelled(plain) == labelled == evidence.labelled(labelled)
    assert faults(claim=plain, thesis=labelled, invalidation=plain) == []


def test_todays_move_cannot_pass_for_the_last_sessions():
    evidence = Evidence(sources(MARKET | {"change_today_pct": 0.25, "gap_pct": 0.25}))
    shown = "It closed up 0.25% [latest price vs close +0.25% or opening gap +0.25%]."
    assert evidence.labelled("It closed up 0.25%.") == shown


@pytest.mark.parametrize(
    ("text", "number"),
    [
        ("Strong support at 125.", "125"),
        ("Support at 120-125.", "120"),
        ("Resistance is near 1,250.50 now.", "1,250.50"),
        ("It is worth $61.", "$61"),
        ("It is up 245%.", "245%"),
        ("It moved -6.4% in 20 days.", "-6.4%"),
        ("It closed at $197.30.", "$197.30"),
        ("A buyback of $42B.", "$42B"),
        ("A buyback of $4.2 million.", "$4.2 million"),
        ("It earned +$812.5M.", "+$812.5M"),
        ("Sales reached 870bn.", "870bn"),
        ("It closed at USD377.", "USD377"),
        ("It cuts 15,000 jobs.", "15,000"),
        ("It closed at $377.15 [close].", "$377.15"),
        ("Sie schloss bei 377,15 $.", "377,15 $"),
        ("Recompra 420 mil millones.", "420"),
        ("收盘价377美元。", "377"),
        ("回购4.2亿美元。", "4.2亿"),
        ("Цена выросла на 148,3%.", "148,3%"),
        pytest.param(f"It is worth ${'9' * 400}.", f"${'9' * 400}", id="past the largest float"),
    ],
)
def test_an_invented_number_is_marked_and_refused(text, number):
    assert f"{number} [unverified]" in Evidence(sources()).labelled(text)
    for place in ("claim", "thesis"):
        assert any(f"states {number}," in fault for fault in faults(**{place: text})), place


def test_an_invalidation_may_set_a_threshold_that_the_price_could_meet():
    assert faults(invalidation="A close below $180, or a fall of more than 18%.") == []
    assert Evidence(sources()).labelled("Unter 180 $.", is_condition=True) == "Unter 180 $ [own threshold]."
    assert faults(thesis="It will not close below $180.")
    assert faults(invalidation="A close below 125.", market={"close": 2.0, "atr_14": 0.1})


@pytest.mark.parametrize(
    "text", ["It closed at $197.80 and is worth 2.95 trillion, up 6.4 % too.", "收盘价197.80美元，涨幅6.4%。"]
)
def test_a_shortened_text_never_shows_a_number_without_its_label(text):
    labelled = Evidence(sources()).labelled(text)
    for most in range(2, len(labelled)):
        short = shorten(labelled, most)
        assert len(short) <= most and not re.search(r"\d", re.sub(r"[\d.]+( trillion| ?%)? \[[^]]*\]", "", short)), (
            short
        )


@settings(max_examples=300, derandomize=True, deadline=None)
@given(st.text("0159.,-+$%[] :/万²٣xMBa", min_size=1, max_size=24))
def test_labelling_twice_changes_no_verdict(text):
    evidence = Evidence(sources())
    assert list(evidence.invented(evidence.labelled(text))) == list(evidence.invented(text))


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
    found = [
        source("market", market),
        source("fundamentals", {"revenue_growth_pct": growth, "net_margin_pct": margin}),
    ]
    dossier = Dossier(symbol="A", name="A", sector=None, qty_step=1, sources=found, missing={})
    assert ungrounded(study(Heuristic(5), dossier, AgentSettings(), Calendar(STOCKS), DAY)) == []
