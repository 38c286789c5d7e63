import shutil
from datetime import timedelta

import pytest

from bot.adapters.clocks import SimulatedClock
from bot.core.errors import LeaseBusy, LeaseLost, NotStored
from tests.adapters.stores.desk import LEDGER, START, record, store_at
from tests.support.git import git

SHARED = ("memory/shared/", "memory/cautious/plans/")
PLAN = "memory/cautious/plans/today.json"


@pytest.fixture(autouse=True)
def few_polls(monkeypatch):
    monkeypatch.setattr("bot.adapters.stores.lease.POLL_S", 20)


def later(minutes):
    return SimulatedClock(START + timedelta(minutes=minutes))


def test_a_contender_waits_a_minute_and_says_when_the_lease_expires(hub, clock):
    with store_at(hub.clone()).lease("account"), pytest.raises(LeaseBusy, match="expires at 2027-01-04 15:05:00 UTC"):
        record(store_at(hub.clone(), clock=clock), "a")
    assert 60 <= (clock.now() - START).total_seconds() <= 85


def test_a_contender_whose_view_is_stale_loses_the_swap(hub):
    record(store_at(hub.clone()), "a")
    contender = store_at(hub.clone())
    contender.refresh()
    with store_at(hub.clone()).lease("account"), pytest.raises(LeaseBusy), contender.lease("account"):
        pass


def test_a_new_holder_starts_from_what_the_last_one_pushed(hub):
    second = store_at(hub.clone())
    second.refresh()
    record(store_at(hub.clone()), "a")
    with second.lease("account"):
        assert second.read(LEDGER) == b"0\na\n"


def test_a_copy_of_the_holders_clone_is_another_host(hub, tmp_path):
    clone = hub.clone()
    with store_at(clone).lease("account"), pytest.raises(LeaseBusy):
        record(store_at(shutil.copytree(clone, tmp_path / "copy")), "a")


def test_the_holder_gives_up_before_anyone_may_take_over(hub, clock):
    store = store_at(hub.clone(), clock=clock)
    with store.lease("account"):
        store.append(LEDGER, b"a\n")
        clock.sleep(239)
        store.check_lease()
        clock.sleep(1)
        for act in (store.check_lease, store.refresh, lambda: store.commit("Late"), lambda: store.append(LEDGER, b"b")):
            with pytest.raises(LeaseLost, match="ran out"):
                act()
    assert hub.read(LEDGER) == "0\n"


@pytest.mark.parametrize("renew", [lambda store: store.commit("Nothing"), lambda store: store.refresh()])
def test_commits_and_refreshes_renew_the_lease(hub, clock, renew):
    store = store_at(hub.clone(), clock=clock)
    with store.lease("account"):
        for _ in range(3):
            clock.sleep(200)
            renew(store)
        store.check_lease()
        with pytest.raises(LeaseBusy, match="15:15:00"):
            record(store_at(hub.clone(), clock=later(10)), "a")
    assert hub.subjects() == ["Start the desk"]


def test_a_holder_with_a_stopped_clock_is_fenced_out_though_main_has_not_moved(hub):
    first, second = store_at(hub.clone()), store_at(hub.clone(), clock=later(5))
    with first.lease("account"), second.lease("account"):
        first.append(LEDGER, b"late\n")
        for act in (lambda: first.commit("Late"), first.check_lease):
            with pytest.raises(LeaseLost, match="taken over"):
                act()
        second.commit("Still the holder")
    with pytest.raises(LeaseLost):
        first.commit("Late, and outside the lease")
    assert hub.read(LEDGER) == "0\n"


def test_a_ledger_edited_on_main_stops_the_holder(hub):
    store = store_at(hub.clone())
    with store.lease("account"):
        hub.push({LEDGER: "edited\n"})
        with pytest.raises(LeaseLost, match="ledger was changed"):
            store.refresh()
    record(store, "a")
    assert hub.read(LEDGER) == "edited\na\n"


def test_three_steps_take_work_under_and_release_the_shared_lease(hub):
    clone = hub.clone()
    guard = store_at(clone, *SHARED)
    guard.hold("shared", 20)
    guard.write("memory/shared/briefing.json", b"{}")
    guard.commit("Store the briefing")
    for place in (clone, hub.clone()):
        with pytest.raises(LeaseBusy, match="15:20:00"):
            store_at(place, "memory/shared/", clock=later(10)).hold("shared", 20)
    hub.disconnect(clone)
    store_at(clone, *SHARED).write(PLAN, b"plan")
    hub.reconnect(clone)
    record(store_at(hub.clone()), "meanwhile")
    last = store_at(clone, *SHARED, clock=later(10))
    with last.resume("shared"):
        last.commit("Store the plan")
    assert (hub.read(PLAN), hub.subjects()[0]) == ("plan", "Store the plan")
    assert not last.holds("shared")
    store_at(hub.clone(), *SHARED).hold("shared", 20)


def test_an_overdue_hold_is_good_until_somebody_takes_it(hub, clock):
    store = store_at(hub.clone(), *SHARED, clock=clock)
    store.hold("shared", 20)
    store.write(PLAN, b"first")
    clock.sleep(3600)
    with store.resume("shared"):
        store.commit("Store the plan")
    store.hold("shared", 20)
    store.write(PLAN, b"second")
    store_at(hub.clone(), *SHARED, clock=later(81)).hold("shared", 20)
    with pytest.raises(LeaseLost), store.resume("shared"):
        pass
    assert hub.read(PLAN) == "first"


def test_a_remote_that_refuses_lock_refs_fails_closed_and_another_prefix_works(hub, clock):
    hub.hook("pre-receive", "if grep -q refs/locks/; then echo not here; exit 1; fi")
    with pytest.raises(NotStored, match="not here"):
        record(store_at(hub.clone()), "a")
    hub.push({"policy/git.toml": 'version = 1\nlease_refs = "refs/heads/locks/"\n'})
    record(store_at(hub.clone(), clock=clock), "b")
    assert hub.read(LEDGER) == "0\nb\n"
    assert str(hub.folder) not in git(hub.path, "log", "refs/heads/locks/account")


def test_an_unreadable_lease_is_never_taken_for_a_free_one(hub):
    git(hub.path, "update-ref", "refs/locks/account", hub.head())
    with pytest.raises(LeaseBusy, match="git push origin --delete refs/locks/account"):
        record(store_at(hub.clone()), "a")
