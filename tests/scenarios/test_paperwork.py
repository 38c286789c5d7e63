"""Protection outlives the paperwork: git, the ledger and the switch, each through `bullpen run`."""

import os
from datetime import timedelta

import pytest

from bot.adapters.stores.git_objects import Repository
from bot.adapters.stores.git_remote import Remote
from bot.adapters.stores.push_rate import PUSHES_A_MINUTE, PushRate
from bot.gateway import stops
from tests.support.git import commit_files, git, write_files
from tests.support.live_desk import trend
from tests.support.telegram import Telegram

HOME = "memory/cautious"
LEDGER = f"{HOME}/ledger/2026-03.jsonl"
NESTED = '{"x":' + "[" * 100_000 + "]" * 100_000 + "}\n"
DAMAGE = {
    "a conflict": lambda text: {LEDGER: text + "<<<<<<< HEAD\n"},
    "a copy": lambda text: {LEDGER.replace(".jsonl", " copy.jsonl"): text},
    "no head": lambda text: {f"{HOME}/ledger/head.json": None},
    "cut before the fill": lambda text: {LEDGER: text[: text.index("OrderAccepted")]},
    "cut inside the opening": lambda text: {LEDGER: text[: text.index("OwnerHolds")]},
    "nested from the first line": lambda text: {LEDGER: NESTED + text},
}


def lose_the_stop(desk, symbol):
    (stop,) = [order for order in desk.books.open_orders() if order.symbol == symbol]
    stop.status = "canceled"


def test_with_git_down_bare_shares_get_a_stop_losses_are_cut_and_the_books_catch_up(make_desk, proxy):
    desk, telegram = make_desk(rising=("AAPL", "JNJ", "XOM"), remote=True), Telegram(proxy)
    desk.market.spreads["XOM"] = 9
    desk.at("09:35").market.set_quote("XOM", 190, 199)
    desk.run().ok()
    lose_the_stop(desk, "AAPL")
    desk.at("10:26").set_price("JNJ", 185)
    desk.set_price("XOM", 200)  # Its planned buy would now pass.
    desk.env, clone = telegram.env, desk.fresh_clone()
    desk.hub.disconnect(clone)
    ran = desk.run(clone=clone)
    assert ran.code == 1 and desk.books.positions == {"AAPL": 24} and desk.books.covered("AAPL") == 24
    assert "a stop on 24 AAPL, and an order to sell 24 JNJ by the loss cut" in str(telegram.texts)
    sent, hook = len(desk.orders()), desk.hub.hook("pre-receive", "exit 1")
    assert desk.run("10:40").code == 1 and len(desk.orders()) == sent
    hook.unlink()
    desk.run("11:26").ok()
    desk.assert_books_agree()
    assert "LEDGER_REWOUND" not in desk.alerts()


def test_a_pause_on_the_remote_holds_while_pushes_are_refused(live):
    live.run("09:35").ok()
    lose_the_stop(live, "AAPL")
    behind = live.fresh_clone()
    live.control("STATUS: PAUSED")
    live.hub.hook("pre-receive", "exit 1")
    assert live.run("10:26", clone=behind).code == 1 and not live.books.open_orders()


def test_a_branch_of_the_owners_sells_nothing_by_its_own_limits(live):
    live.run("09:35").ok()
    clone, path = live.fresh_clone(), "policy/profiles/cautious.toml"
    git(clone, "switch", "-qc", "idea")
    commit_files(clone, {path: live.read(path).replace("loss_cut_pct = 7", "loss_cut_pct = 2")})
    live.at("10:26").set_price("AAPL", 192)
    assert live.run(clone=clone).code == 1 and live.books.positions == {"AAPL": 24}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_ledger_protects_our_shares_and_none_of_the_owners(make_desk, damage):
    desk = make_desk(rising=("AAPL", "JNJ"))
    desk.market.set_history("MSFT", trend(200, 0))
    desk.books.hold("MSFT", 10, 220)
    desk.run("09:35").ok()
    desk.at("10:00").books.manual("buy", "JNJ", 10)
    desk.books.manual("buy", "KO", 5)
    lose_the_stop(desk, "AAPL")
    desk.edit(DAMAGE[damage](desk.read(LEDGER)))
    stored = {path: path.read_bytes() for path in (desk.owner / HOME / "ledger").iterdir()}
    for symbol in ("JNJ", "KO"):
        desk.at("Tue 10:00").set_price(symbol, 185)
    for _ in range(2):
        ran = desk.run()
        assert ran.code == 2 and "ledger" in ran.err
        assert desk.books.positions == {"MSFT": 10, "AAPL": 24, "JNJ": 10, "KO": 5}
        assert [(order.symbol, order.qty) for order in desk.books.open_orders()] == [("AAPL", 24)]
    assert stored == {path: path.read_bytes() for path in (desk.owner / HOME / "ledger").iterdir()}


def test_the_local_broker_cuts_a_loss_without_a_ledger(make_desk):
    desk = make_desk()
    desk.replace("policy/profiles/cautious.toml", 'broker = "auto"', 'broker = "local"')
    desk.run("09:35").ok()
    sound = desk.read(LEDGER)
    desk.edit({LEDGER: sound + "oops\n"})
    desk.at("Tue 10:00").set_price("AAPL", 185)
    assert desk.run().code == 2
    desk.edit({LEDGER: sound})
    desk.at("11:00").set_price("AAPL", 200)
    desk.run().ok()
    assert [fill["reason"] for fill in desk.events("Filled")] == ["entry", "loss_cut"]


def test_a_crash_between_a_fill_and_its_stop_leaves_no_share_bare(desk, monkeypatch):
    def crash_once(*_, **__):
        monkeypatch.undo()
        raise KeyError

    desk.run("08:00").ok()
    with pytest.MonkeyPatch.context() as monkeypatch, pytest.raises(KeyError):
        monkeypatch.setattr(stops, "send", crash_once)
        desk.run("09:35")
    assert desk.books.covered("AAPL") == 24


def test_a_mistyped_status_renews_the_stop_and_sells_nothing_that_was_planned(holding):
    (old,) = holding.books.open_orders()
    holding.control("STATUS: ACTVE")
    holding.at("2026-05-26 09:00").plan_sales({"action": "exit", "symbol": "AAPL"})
    ran = holding.run("10:00")
    assert ran.code == 2 and "counts as RISK_OFF" in ran.err
    assert holding.books.covered("AAPL") == 24 and holding.books.open_orders() != [old]


def test_a_pause_warns_a_month_before_a_stop_expires_and_outlasts_a_typo(holding):
    holding.run("17:00").ok()
    holding.control("STATUS: PAUSED")
    holding.run("22:00").ok()  # Nothing is due, and the pause is still noted.
    holding.control("STATUS: PAUSDE")
    holding.set_price("AAPL", 185)
    sent = len(holding.orders())
    holding.run("2026-04-24 10:00")
    assert "PAUSED_STOP_EXPIRING" not in holding.alerts()
    holding.run("2026-05-04 10:00")
    assert "PAUSED_STOP_EXPIRING" in holding.alerts()
    holding.run("2026-05-26 10:00")
    assert len(holding.orders()) == sent and not holding.alpaca.asked("DELETE *")


@pytest.mark.parametrize("how", ["revert", "force-push", "no remote"])
def test_a_rewound_ledger_is_noticed_and_repeats_no_trim(make_desk, how):
    desk = make_desk(remote=how != "no remote")
    desk.run("09:35").ok()
    desk.at("Tue 09:00").plan_sales({"action": "trim", "symbol": "AAPL", "qty": 12})
    files = {f"{HOME}/ledger/{path.name}": path.read_text() for path in (desk.main() / HOME / "ledger").iterdir()}
    desk.run("09:47").ok()
    if how == "force-push":
        git(desk.owner, "push", "-q", "--force")
    else:
        desk.edit(files)
    desk.run("10:26").ok()
    desk.run("12:42").ok()
    assert desk.books.positions == {"AAPL": 12} and desk.alerts() == ["LEDGER_REWOUND"]
    desk.assert_books_agree()
    desk.at("Wed 09:00").plan_sales({"action": "trim", "symbol": "AAPL", "qty": 2})
    desk.run("09:47").ok()
    assert desk.books.positions == {"AAPL": 10}


def test_a_force_push_that_loses_no_order_is_noticed_too_and_stops_the_days_buys(live):
    live.run("08:00").ok()
    live.main()
    live.at("09:35").market.assets["AAPL"]["tradable"] = False
    live.run().ok()
    git(live.owner, "push", "-q", "--force")
    live.market.assets["AAPL"]["tradable"] = True
    live.run("10:26").ok()
    assert live.alerts() == ["LEDGER_REWOUND"] and not live.orders()


def test_the_lock_of_the_owners_open_commit_is_left_alone(live, monkeypatch):
    monkeypatch.setattr("bot.adapters.stores.git_objects.LOCK_WAIT_S", 0.01)
    clone = live.fresh_clone()
    live.run("08:00", clone=clone).ok()
    (lock := clone / ".git/index.lock").touch()
    os.utime(lock, (0, 0))
    ran = live.run("09:35", clone=clone)
    assert lock.exists() and ran.code == 1 and "a git command is using this clone" in ran.err
    assert live.books.covered("AAPL") == live.books.positions.get("AAPL", 0)
    lock.unlink()
    live.run("09:47", clone=clone).ok()
    assert live.books.positions == {"AAPL": 24}
    live.assert_books_agree()


def test_drafts_of_a_killed_run_are_removed_and_no_nested_file_gives_a_traceback(holding):
    drafts = [f"{HOME}/ledger/.head.json.4242.draft", ".bullpen/.clock.json.7.draft"]
    write_files(holding.owner, dict.fromkeys([*drafts, f"{HOME}/.my.draft"], ""))
    holding.run("17:00").ok()
    assert [path.name for path in holding.owner.rglob("*.draft")] == [".my.draft"]
    found = [path for folder in (HOME, ".bullpen") for path in (holding.owner / folder).rglob("*.json*")]
    more = (".bullpen/shared.held", ".bullpen/drafts/cautious.json", f"{HOME}/ledger/checkpoint.json")
    for path in (*found, *(holding.owner / name for name in (*more, f"{HOME}/earnings-feed.json"))):
        sound = path.read_bytes() if path.exists() else None
        write_files(path.parent, {path.name: NESTED})
        for step in ("guard", "store"):
            assert holding.run("Wed 10:00", "--step", step).code in (0, 1, 2), path
        assert holding.bullpen("status").code in (0, 2), path
        path.unlink(missing_ok=True) if sound is None else path.write_bytes(sound)


def test_a_day_of_research_and_buys_keeps_to_six_pushes_a_minute_and_no_stop_waits(make_desk, monkeypatch, proxy):
    desk, pushes, orders, swap = make_desk(rising=("AAPL", "JNJ"), remote=True), [], [], Remote.swap
    monkeypatch.setattr(Remote, "is_hosted", True)
    monkeypatch.setattr(Remote, "swap", lambda *given: pushes.append(desk.now()) or swap(*given))
    desk.alpaca.on("POST /v2/orders", lambda _: orders.append(desk.now()), times=4)
    desk.env, clone = Telegram(proxy).env, desk.fresh_clone()
    for step in ("guard", "propose", "store", "execute", "publish"):
        desk.run("09:35", "--step", step, clone=clone).ok()
    assert len(pushes) == 14  # Ten for the wake-up, and two for each buy.
    assert all(later - earlier >= timedelta(minutes=1) for earlier, later in zip(pushes, pushes[6:], strict=False))
    assert all(stop - buy < timedelta(seconds=5) for buy, stop in (orders[:2], orders[2:]))
    desk.assert_books_agree()


def test_the_execute_step_cuts_a_loss_at_once_however_many_pushes_came_before(live, monkeypatch):
    live.run("09:35").ok()
    monkeypatch.setattr(Remote, "is_hosted", True)
    clone = live.at("10:00").fresh_clone()
    live.set_price("AAPL", 185)
    rate = PushRate(Repository(clone).state / "pushes", live)
    for _ in range(PUSHES_A_MINUTE):
        rate.count()
    started = live.now()
    live.run(None, "--step", "execute", clone=clone).ok()
    assert live.books.positions == {} and live.now() - started < timedelta(seconds=20)
