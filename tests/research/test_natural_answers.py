"""Answers as a capable model words them, slips included. They are written by a model, and recorded from no provider."""

import json

import pytest

from tests.support.github import GitHub
from tests.support.models import error
from tests.support.models_desk import evidence_desk, set_agents
from tests.support.telegram import Telegram


def claim(text, kind, **figures):
    listed = [{"name": name, "value": value} for name, value in figures.items()]
    return {"text": text, "source": f"AAPL:{kind}", "figures": listed}


TREND = {"close": 200, "sma_50": 192.94, "sma_200": 173.03, "return_20d_pct": 3.15, "return_50d_pct": 8.06}
CLAIMS = {
    "market_analyst": [
        claim("Price above 50‑ and 200‑day SMAs, with returns of 3.15\u202f% and 8.06\u202f%.", "market", **TREND),
        claim("RSI of 79.93 is stretched, and far past the level of 70.", "market", rsi_14=79.93),
    ],
    "fundamentals_analyst": [claim("Leverage is modest, with D/E low at 0.48.", "fundamentals", debt_to_equity=0.48)],
    "news_analyst": [{"text": "Raised full‑year outlook and a buyback are material.", "source": "AAPL:news"}],
    "social_analyst": [claim("Bullish count is high (22) vs 8, ~73% bullish.", "social", bullish_posts=22)],
    "bull": [claim("Raised guidance backs 10.28% outperformance.", "news", vs_benchmark_50d_pct=10.28)],
    "bear": [claim("RSI 79.93 outruns 12.54% revenue growth.", "market", rsi_14=79.93, revenue_growth_pct=12.54)],
}


@pytest.fixture
def desk(tmp_path, proxy, models):
    live = evidence_desk(tmp_path, proxy, remote=False)
    set_agents(live.owner, 'provider = "groq"', f'base_url = "{models.url}"', "rounds = 1")
    return live


def test_honest_answers_in_a_models_own_style_are_bought_on_with_no_second_attempt(desk, models):
    for role, claims in CLAIMS.items():
        models.change(role, claims=claims)
    models.change(
        "research_manager",
        thesis="Trend above the 50/200‑day averages, 12.5% growth and 20.9% margins support further gains.",
        invalidation="A close below the 50‑day SMA, or RSI falling under 50.",
    )
    desk.run("09:35").ok()
    assert (len(models.calls), list(desk.books.positions)) == (12, ["AAPL"])
    assert "A full position is 5% of equity." in models.asked("conservative")[0].prompt


SLIP = [claim("A pullback of 15% is likely.", "market")]


def test_a_number_of_the_models_own_is_sent_back_once_by_name(desk, models):
    models.on("bear", lambda call: call.good_answer() | {"claims": SLIP}, times=1)
    desk.run("09:35").ok()
    assert "a claim states 15%" in models.asked("bear")[1].prompt
    assert list(desk.books.positions) == ["AAPL"]


def test_a_correction_that_fails_leaves_the_first_answer_to_the_gateway(desk, models):
    models.on("bear", lambda call: call.good_answer() | {"claims": SLIP}, times=1)
    models.on("bear", lambda _: error(400, "bad", "No."))
    desk.run("09:35").ok()
    assert [each["code"] for each in desk.events("BuyJudged")[0]["violations"]] == ["UNGROUNDED"]


def test_a_wrong_figure_from_a_second_source_is_still_refused(desk, models):
    models.change("bull", claims=[claim("Guidance backs the trend.", "news", sma_50=150)])
    desk.run("09:35").ok()
    assert [each["code"] for each in desk.events("BuyJudged")[0]["violations"]] == ["WRONG_FIGURE"]


def test_propose_says_when_its_plan_rests_on_a_number_that_the_gateway_will_refuse(desk, models):
    models.change("bear", claims=SLIP)
    shown = desk.at("08:00").bullpen("propose", "--profile", "cautious", "--dry-run").ok().out
    assert "The gateway will refuse to buy AAPL: bear states 15%" in shown


def test_a_server_that_ignores_the_schema_is_shown_it_in_the_repair(desk, models):
    def unguided(call):
        return None if json.dumps(call.schema, separators=(",", ":")) in call.prompt else '{"view": "good"}'

    models.on("*", unguided)
    desk.run("09:35").ok()
    assert list(desk.books.positions) == ["AAPL"]


def test_a_german_desk_buys_and_every_reader_is_told_what_each_number_is(desk, models, proxy, tmp_path):
    telegram, github = Telegram(proxy), GitHub(proxy, None, desk.now)
    desk.env |= telegram.env | github.env
    set_agents(desk.owner, 'provider = "groq"', f'base_url = "{models.url}"', "rounds = 1", 'language = "German"')
    thesis, against = "Der 200-Tage-Schnitt liegt bei 192,94 $.", "Sie kann um 48,3 % fallen."
    models.change("research_manager", thesis=thesis, counterargument=against)
    models.change("conservative", summary="Wir haben 100.000 $ in bar.")
    desk.run("09:35").ok()
    desk.bullpen("site", "--out", tmp_path / "site").ok()
    asked = desk.bullpen("ask", "AAPL").ok().out
    pages = "".join(page.read_text() for page in (tmp_path / "site").rglob("decisions*.html"))
    comments = json.dumps(github.comments, ensure_ascii=False).replace("\\", "")
    for shown in ("".join(telegram.texts), desk.journal().replace("\\", ""), comments, pages, " ".join(asked.split())):
        assert "192,94 $ [50-day average]" in shown and "48,3 % [unverified]" in shown
    assert "100.000 $ [equity 100,000 or cash 100,000]" in comments and list(desk.books.positions) == ["AAPL"]
    assert all("Write every text in German" in call.prompt and "average]" not in call.prompt for call in models.calls)
