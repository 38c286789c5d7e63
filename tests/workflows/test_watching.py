import pytest

from tests.support.telegram import Telegram

LIST = "policy/watchlist.csv"


def test_the_list_is_edited_from_a_comment_or_the_chat_and_keeps_the_owners_columns(actions, live, proxy):
    live.edit({LIST: 'Note;Ticker\r\n# Mine\r\n"cheap;\r\nor not";ko\r\nkeep;XOM'})
    number = actions.propose({"notes.md": "An issue to talk on."})
    assert "Watching: KO, XOM, BRK.B." in actions.comment(number, "/watch $brk-b please")
    actions.comment(number, "/watch TSLA", login="stranger")
    telegram = Telegram(proxy, live.now)
    for text in ("/unwatch KO now", "/watch NOW", "/watch xom", "/unwatch KO"):
        telegram.say(text)
    actions.step("listen", env=telegram.env).ok()
    assert live.read(LIST) == "Note;Ticker\n# Mine\nkeep;XOM\n;BRK.B\n;NOW\n"
    assert [text.splitlines()[0] for text in telegram.texts[2:]] == ["XOM is watched already.", "KO is not watched."]


def test_an_emptied_list_takes_a_symbol(actions, live):
    live.edit({LIST: "\n"})
    actions.comment(actions.propose({"notes.md": "An issue to talk on."}), "/watch ko")
    assert live.read(LIST) == "symbol\nKO\n"


def test_a_word_that_is_not_understood_changes_nothing(actions, live, proxy):
    live.edit({LIST: "symbol\nKO\n"})
    telegram = Telegram(proxy, live.now)
    asked = [
        "/watch XOM if it falls",
        "/unwatch KO\ntomorrow",
        "/unwatch KO?",
        "/watch XOM CVX",
        "/watch =1+1",
        "/watch",
    ]
    for text in asked:
        telegram.say(text)
    actions.step("listen", env=telegram.env).ok()
    assert live.read(LIST) == "symbol\nKO\n"
    assert ["one symbol alone" in text for text in telegram.texts] == [True] * len(asked)


@pytest.mark.parametrize(
    ("text", "says"), [("AAPL\nMSFT\n", "no column is named symbol"), ("symbol\nApple Inc\n", "is not a ticker")]
)
def test_check_names_a_mistake_in_the_list(live, text, says):
    live.edit({LIST: text})
    assert says in live.bullpen("check", keys=False).err
