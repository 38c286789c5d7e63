import threading
from datetime import UTC, datetime
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bot.adapters.clocks import SimulatedClock
from bot.adapters.llm.rate_limiter import Pacer, Rate
from tests.support.cli import start
from tests.support.model_rules import google_quota, output_limit, over_limit
from tests.support.models import DEEP, QUICK, error
from tests.support.models_desk import ModelDesk, recorded_calls, turns_of


@pytest.fixture
def desk(tmp_path, models):
    return ModelDesk(tmp_path, models)


@pytest.fixture
def clock(monkeypatch):
    """The provider's time, so that a wait takes none."""
    simulated = SimulatedClock(datetime(2026, 3, 2, 12, tzinfo=UTC))
    monkeypatch.setattr("bot.app.engines.SystemClock", lambda: simulated)
    return simulated


def test_each_call_is_recorded_and_the_ledger_has_the_totals(desk, models):
    desk.propose().ok()
    calls, (researched,) = recorded_calls(desk.owner), desk.events("Researched")
    assert sorted((call["role"], call["model"]) for call in calls) == sorted((c.role, c.model) for c in models.calls)
    assert len({call["prompt_sha256"] for call in calls}) == researched["calls"] == 9
    assert researched["tokens"] == sum(call.tokens for call in models.calls)
    prices = {QUICK: ("0.17", "0.36"), DEEP: ("0.33", "0.71")}
    costs = (
        Decimal(p) * c[n] for c in calls for p, n in zip(prices[c["model"]], ("tokens_in", "tokens_out"), strict=True)
    )
    assert Decimal(researched["cost_usd"]) == round(sum(costs) / 10**6, 6)


def test_a_run_that_was_killed_resumes_without_paying_twice(desk, models):
    arguments = ("propose", "--profile", "cautious", "--symbols", "AAA", *desk.at("09:00").where())
    with start(*arguments) as child:
        models.on("trader", lambda _: child.kill(), times=1)
        child.communicate()
    assert (child.returncode, desk.events("Researched")) == (-9, [])
    assert desk.propose().ok().json["plan"]
    roles = [call.role for call in models.calls]
    assert [role for role in set(roles) if roles.count(role) > 1] == ["trader"]
    assert desk.events("Researched")[0]["calls"] == 9


def test_an_answer_from_the_cache_is_not_billed_to_a_second_packet(desk, models):
    desk.propose().ok()
    desk.propose().ok()
    assert (len(models.calls), [each.get("calls", 0) for each in desk.events("Researched")]) == (9, [9, 0])


def test_a_damaged_or_altered_cache_is_passed_over(desk, models):
    desk.propose("--dry-run").ok()
    (file,) = (desk.owner / ".bullpen/models/cautious").glob("answers-*")
    file.write_text(file.read_text().replace('"candidate"', '"certain"') + '{"v":1,"key":"cut sho')
    assert desk.propose("--dry-run").ok().json["plan"]
    assert [call.role for call in models.calls[9:]] == ["research_manager"]
    assert not (desk.owner / "memory/shared").exists()


def test_the_days_budget_counts_other_profiles_and_dry_runs(desk, models, clock):
    desk.propose("--dry-run", profile="aggro").ok()
    desk.configure(
        "[prompts]", 'market_analyst = "Look."', "[budget]", f"day_tokens = {sum(c.tokens for c in models.calls) + 500}"
    )
    ran = desk.propose()
    assert (ran.code, "day_tokens" in ran.err, len(models.calls)) == (1, True, 9)
    clock.sleep(86_400)
    desk.propose().ok()


def test_a_budget_in_dollars_is_never_passed_at_the_owners_prices(desk):
    prices = [line for name in (QUICK, DEEP) for line in (f'[models."{name}"]', "input_usd = 100", "output_usd = 100")]
    desk.configure("[budget]", "run_usd = 0.6", *prices)
    ran = desk.propose()
    assert "run_usd" in ran.out
    assert Decimal("0.3") < sum(Decimal(call["cost_usd"]) for call in recorded_calls(desk.owner)) <= Decimal("0.6")


def test_a_passing_failure_is_tried_again_and_a_lasting_one_fails_its_role_alone(desk, models, clock):
    models.on("bull", lambda _: error(503, "busy", "Try later."), times=2)
    models.on("neutral", lambda _: error(500, "broken", "Try later."))
    result = desk.propose().ok().json
    assert (len(models.asked("bull")), len(models.asked("neutral"))) == (3, 3)
    assert [role for role, turn in turns_of(result["packet"]).items() if turn["stance"] == "failed"] == ["neutral"]


def test_waiting_for_quota_is_not_a_phases_time(desk, models, clock, caplog):
    began = clock.now()
    models.on(
        "market_analyst",
        lambda call: over_limit(429, call.model, "requests per minute (RPM)", 30, retry_after=90),
        times=1,
    )
    ran = desk.propose().ok()
    assert turns_of(ran.json["packet"])["market_analyst"]["stance"] == "bullish"
    assert 90 <= (clock.now() - began).total_seconds() < 92
    assert "Waiting 90 s" in caplog.text


@pytest.mark.parametrize("code", ["output_parse_failed", "tool_use_failed"])
def test_an_answer_that_groq_could_not_parse_is_paid_for_and_asked_for_again(desk, models, code):
    models.on("bull", lambda _: error(400, code, "Parsing failed."), times=1)
    assert desk.propose().ok().json["plan"]
    first, second = (call for call in recorded_calls(desk.owner) if call["role"] == "bull")
    assert (first["outcome"], first["tokens_out"], second["outcome"]) == ("garbled", models.asked("bull")[0].cap, "ok")


def test_a_cap_over_the_limit_on_output_is_lowered_once_for_each_model_with_no_wait(desk, models, clock):
    desk.configure("concurrency = 1")
    began = clock.now()
    models.rules.append(output_limit(1000))
    assert desk.propose().ok().json["plan"]
    assert {call.cap for call in models.calls if call.status == 200} == {1000}
    assert [call.status for call in models.asked("trader")] == [200]
    assert (clock.now() - began).total_seconds() < 5


def test_googles_daily_limit_stops_the_run_and_its_limit_by_the_minute_is_waited_for(desk, models, clock):
    google, began = ("--provider", "google", "--base-url", models.url, "--dry-run"), clock.now()
    models.on("*", lambda _: google_quota("Day", 37), times=1)
    ran = desk.propose(*google)
    assert (ran.code, "daily limit" in ran.err, len(models.calls), clock.now()) == (1, True, 1, began)
    models.on("*", lambda _: google_quota("Minute", 37), times=1)
    assert desk.propose(*google).ok().json["plan"]
    assert 37 <= (clock.now() - began).total_seconds() < 39


def test_the_whole_pipeline_has_a_deadline_that_counts_waiting(desk, models, clock):
    desk.configure("deadline_min = 2")
    began = clock.now()
    models.on("*", lambda call: over_limit(429, call.model, "requests per minute (RPM)", 30, retry_after=50))
    ran = desk.propose()
    assert (ran.code, "deadline_min" in ran.err) == (1, True)
    assert (clock.now() - began).total_seconds() <= 120


def test_a_role_that_misses_its_phases_deadline_fails_and_the_rest_go_on(desk, models):
    desk.configure("analysis_deadline_s = 0.3")
    released = threading.Event()
    models.on("market_analyst", lambda _: released.wait(30) and None)
    turns = turns_of(desk.propose().ok().json["packet"])
    released.set()
    assert "deadline" in turns["market_analyst"]["summary"]
    assert (turns["market_analyst"]["stance"], turns["bull"]["stance"]) == ("failed", "bullish")


def test_a_key_that_a_provider_or_a_model_repeats_is_never_stored(desk, models, monkeypatch):
    monkeypatch.setenv("MODEL_API_KEY", "sk-very-secret")
    models.change("bull", summary="The key is sk-very-secret. \x1b[2J" + "word " * 5000)
    models.on("neutral", lambda _: error(400, "bad", "Incorrect sk-very-secret (sk-ma***ked) in org_01private"))
    turns = turns_of(desk.propose().ok().json["packet"])
    assert turns["bull"]["summary"].startswith("The key is [redacted]. [2 [unverified]J")
    assert len(turns["bull"]["summary"].replace(" [unverified]", "")) <= 450
    stored = b"".join(file.read_bytes() for file in desk.owner.rglob("*") if file.is_file())
    assert b"sk-very-secret" not in stored
    assert b"org_01private" not in stored
    assert b"sk-ma" not in stored


@given(st.lists(st.tuples(st.integers(1, 8000), st.integers(0, 20)), max_size=60))
def test_the_pacer_never_lets_a_minute_hold_more_than_its_limits(requests):
    pacer, now, sent = Pacer(), 0, []
    for ticket, (tokens, gap_s) in enumerate(requests):
        now += gap_s
        if wait_s := pacer.take("m", str(ticket), tokens, Rate(5, 8000), now):
            assert wait_s <= 61
            now += wait_s
            assert not pacer.take("m", str(ticket), tokens, Rate(5, 8000), now)
        sent.append((now, tokens))
        minute = [count for at, count in sent if at >= now - 60]
        assert len(minute) <= 5
        assert sum(minute) <= 8000
