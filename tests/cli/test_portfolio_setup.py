"""`check`, `setup` and `doctor` demand nothing that a portfolio does without."""

import pytest

from tests.support import portfolios
from tests.support.feeds import Finnhub
from tests.support.github import GitHub
from tests.support.live_desk import LiveDesk

NO_DATES = {"policy/earnings.csv": "symbol,date,source,verified_at\n"}
MIX = portfolios.files("mix", portfolios.holding({"KO": 0.5}))


@pytest.fixture
def desk(tmp_path, proxy):
    live = LiveDesk(tmp_path, proxy, remote=False)
    live.edit(MIX | NO_DATES)
    return live


def test_check_names_only_the_profiles_that_lack_dates_and_only_the_settings_in_use(desk):
    assert "No stock can be bought by aggro or cautious until" in desk.bullpen("check").ok().out
    desk.edit(portfolios.others_off(desk))
    said = desk.bullpen("check").ok().out
    assert "holdings" in said and not any(word in said for word in ("No stock", "analysts", "CASH_FLOOR"))


def test_doctor_checks_the_strategys_symbols_and_no_date_model_or_evidence(desk):
    desk.replace("policy/profiles/mix.toml", 'provider = "none"', 'provider = "openai"')
    found = desk.at("10:00").bullpen("doctor", "--profile", "mix", "--json").ok().json["profiles"]["mix"]
    details = {each["check"]: each["detail"] for each in found}
    assert {each["check"] for each in found if each["state"] != "ok"} == {"models"}
    assert not details.keys() & {"earnings", "news", "Finnhub", "size"}
    assert details["buying"] == "Given a weight and an open market, KO could be bought."
    assert details["strategy"] == "mix is asked monthly, and the portfolio holds its weights, among 1 approved symbol."
    desk.edit(portfolios.files("mix", portfolios.holding({"AGG": 0.5})))
    ran = desk.bullpen("doctor", "--profile", "mix")
    assert ran.code == 1 and "SYMBOLS has AGG" in ran.out


def test_setup_asks_for_no_model_and_no_dates(live, proxy):
    github = GitHub(proxy, live.hub, live.now)
    live.edit(MIX | NO_DATES)
    live.env = github.env | Finnhub(proxy).env
    done = live.bullpen("setup", "--no-ask", "--trust-feed", "--profile", "mix", "--json").ok().json
    assert done["left"] == ["Nothing. The desk is ACTIVE."] and not github.pulls()
    assert not done["secrets"].keys() & {"GROQ_API_KEY", "FINNHUB_API_KEY"}


def test_a_portfolio_leaves_the_calendars_pull_request_alone(live, proxy):
    github, finnhub = GitHub(proxy, live.hub, live.now), Finnhub(proxy)
    finnhub.dates = {"KO": [live.today().replace(month=4)]}
    live.edit(MIX | NO_DATES)
    live.env = github.env | finnhub.env
    live.run("08:02").ok()
    assert len(github.pulls()) == 1
    live.run("09:47", profile="mix").ok()
    assert len(github.pulls()) == 1


@pytest.mark.parametrize("broker", ["local", "alpaca"])
def test_the_probe_needs_no_date_and_no_stop_and_leaves_nothing(desk, broker):
    desk.replace("policy/profiles/mix.toml", 'broker = "local"', f'broker = "{broker}"')
    desk.env = desk.alpaca.open_account().env("mix")
    answers = desk.at("10:00").bullpen("doctor", "--probe", "--profile", "mix", "--json").ok().json["answers"]
    assert [each["side"] for each in desk.events("Filled", "mix")] == ["buy", "sell"]
    assert all(each["request"]["type"] != "trailing_stop" for each in desk.events("OrderIntended", "mix"))
    assert [answer.partition(":")[0] for answer in answers.values()] == ["Yes", "Not settled", "Not settled"]
