from typing import get_args

import pytest

from bot.adapters.llm.providers import PROVIDERS
from bot.core.policy import ProviderName
from tests.support.cli import bullpen
from tests.support.model_rules import RULES
from tests.support.models import DEEP, QUICK, completion
from tests.support.models_desk import ModelDesk, set_agents, turns_of
from tests.support.proxy import Response


@pytest.fixture
def desk(tmp_path, models, proxy, monkeypatch):
    """Every provider's key is set, so that a request with the wrong one is caught."""
    for name in {rules.key_name for rules in RULES.values()} - {"", "MODEL_API_KEY"}:
        monkeypatch.setenv(name, f"key-for-{name}")
    return ModelDesk(tmp_path, models)


def sent(models):
    return " ".join(f"{call.request.headers} {call.request.body}" for call in models.calls)


def test_every_provider_that_can_be_named_has_a_row_and_is_tested():
    assert set(get_args(ProviderName)) - {"auto", "heuristic", "outside", "none"} == set(PROVIDERS) == set(RULES)


@pytest.mark.parametrize("name", RULES)
def test_each_provider_gets_what_it_demands_from_its_real_sdk(desk, models, proxy, monkeypatch, name):
    rules, own = RULES[name], []
    models.rules.append(rules)
    if rules.host:
        models.mount(proxy, rules.host)
    else:
        own = [f'base_url = "{models.url}/v1"', 'deep_model = "local"']
    if name == "custom":
        monkeypatch.setenv("MODEL_API_KEY", "key-for-MODEL_API_KEY")
    set_agents(desk.owner, f'provider = "{name}"', "rounds = 1", "free_tier = false", *own)
    result = desk.propose().ok().json
    assert [call.status for call in models.calls] == [200] * 9
    assert result["engine"].startswith(f"{name}: ")
    assert [intent["action"] for intent in result["plan"]["intents"]] == ["buy"]


def test_a_local_server_takes_the_long_answer_of_a_role_with_the_owners_prompt(desk, models):
    models.rules.append(RULES["ollama"])
    own = [f'base_url = "{models.url}/v1"', 'deep_model = "local"', 'prompts.research_manager = "Judge it."']
    set_agents(desk.owner, 'provider = "ollama"', *own)
    assert desk.propose().ok().json["plan"] and {call.status for call in models.calls} == {200}


@pytest.mark.parametrize("name", ["groq", "openai", "anthropic"])
def test_another_url_gets_no_providers_key_and_none_of_its_sdks_variables(desk, models, monkeypatch, name):
    monkeypatch.setenv("OPENAI_ORG_ID", "key-for-the-organisation")
    monkeypatch.setenv(f"{name.upper()}_CUSTOM_HEADERS", "Authorization: key-for-a-gateway\nX-Own: key-for-it")
    desk.propose("--provider", name, "--base-url", models.url).ok()
    assert models.calls
    assert "key-for" not in sent(models)


def test_an_sdks_own_variable_cannot_choose_where_the_key_goes(desk, models, proxy, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", models.url)
    models.mount(proxy, "api.openai.com")
    desk.propose("--provider", "openai").ok()
    assert {call.request.host for call in models.calls} == {"api.openai.com"}


def test_a_redirect_is_not_followed(desk, models, proxy):
    proxy.mount("api.anthropic.com", lambda _: Response(307, {}, {"Location": f"{models.url}/v1/messages"}))
    assert desk.propose("--provider", "anthropic").code == 1
    assert not models.calls


def test_a_profile_with_another_provider_inherits_neither_the_url_nor_the_models(desk):
    desk.configure('deep_model = "big"')
    desk.replace("policy/profiles/aggro.toml", "[agents]", '[agents]\nprovider = "openai"')
    agents = bullpen("check", "--desk", desk.owner, "--json").ok().json["profiles"]["aggro"]["agents"]
    assert (agents["base_url"], agents["deep_model"], agents["rounds"]) == ("", "", 1)


def test_extra_headers_are_sent_and_may_name_only_the_models_secrets(desk, models, monkeypatch):
    monkeypatch.setenv("MODEL_GATEWAY_TOKEN", "gateway-secret")
    desk.configure("[headers]", 'X-Team = "desk"', 'X-Gateway = "Bearer ${MODEL_GATEWAY_TOKEN}"')
    desk.propose().ok()
    headers = models.calls[0].request.headers
    assert (headers["X-Team"], headers["X-Gateway"]) == ("desk", "Bearer gateway-secret")
    desk.configure("[headers]", 'X-Gateway = "${ALPACA_API_SECRET_KEY}"')
    checked = bullpen("check", "--desk", desk.owner)
    assert (checked.code, "policy/agents.toml:6" in checked.err) == (2, True)


def test_a_named_provider_with_no_key_says_which_and_asks_nobody(desk, models, proxy, monkeypatch):
    monkeypatch.setenv("XAI_API_KEY", " ")
    ran = desk.propose("--provider", "xai")
    assert (ran.code, "XAI_API_KEY" in ran.err, models.calls, proxy.refused) == (1, True, [], [])


@pytest.mark.parametrize("ending", ["refusal", "max_tokens", "schema_enforcement_failed"])
def test_an_answer_that_anthropic_did_not_finish_is_no_answer(desk, models, ending):
    models.on("research_manager", lambda call: completion(call, '{"rating": "hold"}', ending))
    ran = desk.propose("--provider", "anthropic", "--base-url", models.url, "--rounds", 1)
    assert (ran.code, turns_of(ran.json["packet"])["research_manager"]["stance"]) == (1, "failed")


@pytest.mark.parametrize(
    ("lines", "says"),
    [
        (['provider = "grok"'], "Did you mean `groq`?"),
        (['provider = "custom"', 'deep_model = "m"'], "needs a URL"),
        (['provider = "ollama"'], "needs a model"),
        (['base_url = "https://me:hunter2@example.com/v1"'], "no password"),
        (['base_url = "http://127.0.0.1:99999"'], "a URL such as"),
        (['deep_model = "GPT OSS 120B"'], "with no spaces"),
        (["[prompts]", 'bulll = "Argue."'], "Did you mean `bull`?"),
    ],
)
def test_check_names_a_mistake_in_the_model_settings(desk, lines, says):
    set_agents(desk.owner, *lines)
    ran = bullpen("check", "--desk", desk.owner)
    assert (ran.code, says in ran.err, "policy/agents.toml" in ran.err) == (2, True, True), ran.err


def test_check_shows_where_each_value_came_from(desk):
    set_agents(desk.owner, f'deep_model = "{QUICK}"', "[budget]", "run_usd = 1")
    desk.replace("policy/profiles/aggro.toml", "[agents]", "[agents]\nrounds = 2")
    lines = bullpen("check", "--desk", desk.owner).ok().out.splitlines()
    rows = {line.split()[0]: " ".join(line.split()[1:]) for line in lines if line.strip()}
    assert rows["rounds"] == "2 (aggro.toml) 1 (free tier)"
    assert rows["deep_model"] == f"{QUICK} (agents.toml) {QUICK} (agents.toml)"
    assert rows["quick_model"].startswith(f"{QUICK} (groq's default)")
    assert (rows["budget.run_usd"][:15], rows["budget.day_usd"][:11]) == ("1 (agents.toml)", "5 (default)")


def test_doctor_finds_a_retired_model_and_one_that_is_about_to_be(live, models, proxy):
    models.mount(proxy)
    live.env |= models.env

    def findings():
        found = live.bullpen("doctor", "--profile", "cautious", "--json").json["profiles"]["cautious"]
        return [(each["state"], each["detail"]) for each in found if each["check"] == "models"]

    assert findings() == [("ok", f"groq has {QUICK}."), ("ok", f"groq has {DEEP}.")]
    models.listed = [{"id": DEEP, "shutdown_date": "2026-04-01"}]
    assert findings() == [("fail", f"groq has no model {QUICK}."), ("warn", f"{DEEP} shuts down on 2026-04-01.")]
    assert not models.calls
