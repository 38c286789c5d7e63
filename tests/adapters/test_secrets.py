import pytest

from bot.adapters.secrets import BadSecrets, alpaca_keys, has_alpaca_keys, redact

CAUTIOUS = {
    "ALPACA_API_KEY_ID": "PKONE111",
    "ALPACA_API_SECRET_KEY": "s3cret-one",
    "ALPACA_EXPECTED_ACCOUNT_ID": "PA1111",
}
AGGRO = {"AGGRO_" + name: value + "2" for name, value in CAUTIOUS.items()}


def test_each_profile_reads_its_own_names_without_the_pasted_newline():
    env = CAUTIOUS | AGGRO | {"ALPACA_API_KEY_ID": " PKONE111\n"}
    assert [alpaca_keys(name, env).key_id for name in ("cautious", "aggro")] == ["PKONE111", "PKONE1112"]
    assert not has_alpaca_keys("aggro", CAUTIOUS)
    assert has_alpaca_keys("slow-lane", {"SLOW_LANE_ALPACA_API_KEY_ID": "half set up"})


def test_every_empty_blank_or_unset_secret_is_named():
    env = {"ALPACA_API_KEY_ID": "", "ALPACA_API_SECRET_KEY": " \n"}
    assert not has_alpaca_keys("cautious", env)
    with pytest.raises(BadSecrets, match=", ".join(CAUTIOUS)):
        alpaca_keys("cautious", env)


@pytest.mark.parametrize("value", ["s3cret\none", "s3cret\u200bone"])
def test_a_garbled_key_is_named_and_not_shown(value):
    with pytest.raises(BadSecrets, match="ALPACA_API_SECRET_KEY") as raised:
        alpaca_keys("cautious", CAUTIOUS | {"ALPACA_API_SECRET_KEY": value})
    assert "s3cret" not in str(raised.value)


@pytest.mark.parametrize("profile", ["cautious", "aggro"])
@pytest.mark.parametrize("name", ["ALPACA_API_KEY_ID", "ALPACA_EXPECTED_ACCOUNT_ID"])
def test_two_profiles_on_one_account_are_refused(profile, name):
    with pytest.raises(BadSecrets, match="one account"):
        alpaca_keys(profile, CAUTIOUS | AGGRO | {"AGGRO_" + name: CAUTIOUS[name]})


@pytest.mark.parametrize("name", ["ALPACA_BASE_URL", "APCA_API_BASE_URL", "AGGRO_ALPACA_BASE_URL"])
@pytest.mark.parametrize(
    "url", ["https://api.alpaca.markets", "http://paper-api.alpaca.markets", "https://paper-api.alpaca.markets.example"]
)
def test_any_host_but_the_paper_one_is_refused(name, url):
    with pytest.raises(BadSecrets, match=name):
        alpaca_keys("aggro", AGGRO | {name: url})


@pytest.mark.parametrize("url", ["", "https://paper-api.alpaca.markets/", "https://paper-api.alpaca.markets/v2"])
def test_the_paper_host_is_accepted_as_alpacas_site_shows_it(url):
    assert alpaca_keys("cautious", CAUTIOUS | {"ALPACA_BASE_URL": url}).key_id == "PKONE111"


def test_every_kind_of_secret_is_redacted():
    names = ["GROQ_API_KEY", "ANTHROPIC_API_KEY", "GITHUB_TOKEN", "TELEGRAM_CHAT_ID", "BINANCE_API_SECRET"]
    env = CAUTIOUS | AGGRO | {name: f"value-of-{name}" for name in names}
    assert redact(" ".join(env.values()), env).split() == ["[redacted]"] * len(env)


def test_a_token_is_redacted_inside_a_url_and_other_text_is_left_alone():
    env = {"TELEGRAM_BOT_TOKEN": "123:abcdef\n", "GROQ_API_KEY": "", "OPENAI_API_KEY": "x", "HOME": "/home/me"}
    assert redact("/bot123%3Aabcdef/x /home/me", env) == "/bot[redacted]/x /home/me"


def test_keys_do_not_show_when_printed():
    assert "s3cret" not in repr(alpaca_keys("cautious", CAUTIOUS))
