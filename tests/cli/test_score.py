"""`bullpen score` on a clone of a desk, with no key."""

import json
import shutil
from datetime import date

import msgspec
import pytest
from msgspec.structs import replace

from bot.adapters.stores.folder import FolderStore
from bot.core import events as e
from bot.ledger.chain import Head, seal
from bot.ledger.history import History
from bot.simulation.synthetic import write_market
from tests.support.cli import bullpen, new_desk


@pytest.fixture(scope="module")
def backtest(tmp_path_factory):
    folder = tmp_path_factory.mktemp("score")
    write_market(folder / "data", date(2024, 6, 1), date(2025, 5, 30), 12, 1)
    where = ("--data", folder / "data", "--out", folder / "out", "--from", "2025-01-01")
    return folder / "out", bullpen("backtest", "--profile", "cautious", "--shadows", 9, *where).ok()


@pytest.fixture
def clone(backtest, tmp_path):
    return shutil.copytree(backtest[0], tmp_path / "clone")


def forge(root, edit):
    """Edits the ledger's events, and then makes the hashes and the head again, as a careful forger would."""
    history, digest = History(FolderStore(root), "cautious"), ""
    for month, entries in history.whole().months.items():
        lines = []
        for entry in entries:
            line, digest = seal(replace(entry, event=edit(entry.event)), digest)
            lines.append(line)
        (root / history.month_path(month)).write_bytes(b"".join(lines))
    (root / history.head_path).write_bytes(msgspec.json.encode(Head(1, entry.seq, digest)))
    (root / history.checkpoint_path).unlink()


def refusal(root):
    ran = bullpen("score", "--desk", root)
    assert (ran.code, ran.out) == (2, "")
    return ran.err


def test_score_recomputes_what_the_backtest_printed_and_writes_nothing(backtest, clone):
    files = {path: path.stat().st_mtime_ns for path in clone.rglob("*")}
    board = bullpen("score", "--json", "--desk", clone).ok().json["profiles"]["cautious"]
    published = json.loads((clone / "memory/cautious/score.json").read_text())
    assert board["performance"] == published["performance"]
    assert "Unclassified" not in [each["name"] for each in board["performance"]["by_sector"]]
    assert board["verdict"]["evidence_needed"] == 40  # Two profiles are switched on.
    assert "of 10 among random pickers" in board["sentence"]
    text = bullpen("score", "--desk", clone).ok().out
    assert all(board["sentence"] in " ".join(each.split()) for each in (text, backtest[1].out))
    assert "Synthetic prices" in text and "MAX_PRICE" in text
    assert files == {path: path.stat().st_mtime_ns for path in clone.rglob("*")}


def test_an_edited_fill_fails(clone):
    month = clone / "memory/cautious/ledger/2025-01.jsonl"
    month.write_text(month.read_text().replace('"fee":"0"', '"fee":"1"', 1))
    assert "it was edited" in refusal(clone)


def cheaper(event):
    return replace(event, price=event.price - 1) if isinstance(event, e.Filled) and event.side == "buy" else event


def test_an_edited_fill_fails_with_the_hash_chain_made_again(clone):
    forge(clone, cheaper)
    assert "the events add up to" in refusal(clone)


def test_an_edited_fill_fails_with_the_brokers_balances_and_the_published_figures_removed_too(clone):
    forge(clone, lambda event: e.Noted("", "") if isinstance(event, e.BalanceAsserted) else cheaper(event))
    (clone / "memory/cautious/score.json").unlink()
    assert "the close states equity of" in refusal(clone)


def test_a_rewritten_loss_fails(clone):
    forge(clone, lambda event: replace(event, profit=abs(event.profit)) if type(event) is e.PositionClosed else event)
    said = refusal(clone)
    assert "is not what its fills add up to" in said and "history was rewritten" in said


def test_an_edit_that_moves_no_money_fails_too(clone):
    forge(clone, lambda event: replace(event, reason="planned") if type(event) is e.ExitStarted else event)
    assert "history was rewritten" in refusal(clone)


@pytest.mark.parametrize("figure", ["return_pct", "max_drawdown_pct", "trades"])
def test_an_edited_published_figure_fails(clone, figure):
    path = clone / "memory/cautious/score.json"
    published = json.loads(path.read_text())
    published["performance"][figure] += 1
    path.write_text(json.dumps(published))
    assert f"score.json: {figure} is published as" in refusal(clone)


def test_without_shadow_books_there_is_no_verdict(clone):
    shutil.rmtree(clone / "memory/cautious/shadows")
    board = bullpen("score", "--json", "--desk", clone).ok().json["profiles"]["cautious"]
    assert (board["verdict"], "ran no random pickers" in board["sentence"]) == (None, True)


def test_an_empty_desk_has_nothing_to_score(tmp_path):
    desk = new_desk(tmp_path / "desk")
    assert "nothing to score" in bullpen("score", "--desk", desk).ok().out
    assert "nothing to score" in bullpen("score", "--desk", desk, "--profile", "aggro").ok().out
