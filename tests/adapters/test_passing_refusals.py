"""Refusals of GitHub and Telegram that pass in a few seconds."""

from unittest.mock import patch

import pytest

from bot.adapters.clocks import SystemClock
from bot.adapters.github import github_from
from bot.core.errors import Rejected
from tests.support.git import Hub
from tests.support.github import GitHub
from tests.support.live_desk import LiveDesk
from tests.support.telegram import Telegram


def test_a_merge_that_is_refused_just_after_a_push_is_tried_again_but_not_for_ever(proxy, tmp_path):
    (tmp_path / "desk").mkdir()
    (tmp_path / "desk" / "a.txt").write_text("one\n")
    github = GitHub(proxy, Hub(tmp_path, tmp_path / "desk"))
    client = github_from(github.env)
    commit = client.put_branch("bullpen/x", {"b.txt": "two\n"}, "Add")
    number, github.unsettled_merges = client.open_pull("bullpen/x", "Title", "Body").number, 6
    with patch.object(SystemClock, "sleep") as sleep:
        with pytest.raises(Rejected, match="Base branch was modified"):
            client.merge(number, commit)
        client.merge(number, commit)
        assert (github.hub.read("b.txt"), sleep.call_count) == ("two\n", 5)
        with pytest.raises(Rejected, match="not mergeable"):
            client.merge(number, commit)
        assert sleep.call_count == 5


def test_the_runs_of_other_profiles_do_not_keep_a_run_from_reading_telegram(proxy, tmp_path, caplog):
    desk = LiveDesk(tmp_path, proxy, remote=False).at("09:47")
    phone = Telegram(proxy, desk.now)
    desk.env, phone.last_read, phone.rival_reads = phone.env, desk.now(), 2
    desk.run().ok()
    assert phone.rival_reads < 2
    assert "without reading Telegram" not in caplog.text
    assert desk.books.positions and desk.alerts() == []
