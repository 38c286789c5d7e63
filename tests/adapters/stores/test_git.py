import subprocess

import pytest

from bot.adapters.stores import git_remote
from bot.adapters.stores.git_objects import GitFailed, Repository
from bot.core.control import parse_control, with_switch
from bot.core.errors import NotStored
from tests.adapters.stores.desk import CONTROL, FILES, LEDGER, record, store_at
from tests.support.git import Hub, commit_files, git, write_files

AGGRO = "memory/aggro/ledger/2027-01.jsonl"


def switch(store):
    store.refresh()
    return parse_control(store.read(CONTROL)).switch


def halt(store):
    store.write(CONTROL, with_switch(store.read(CONTROL), "RISK_OFF"))
    store.commit("Halt")


def test_a_commit_holds_only_the_stores_own_files(hub):
    clone = hub.clone()
    write_files(clone, {"README.md": "staged\n", "notes.txt": "untracked\n", AGGRO: "theirs\n", ".gitignore": "*.md\n"})
    git(clone, "add", "README.md")
    before = git(clone, "status", "--porcelain")
    store = store_at(clone)
    store.write("memory/cautious/journal/é *.md", b"ignored by the owner\n")
    record(store, "a")
    changed = git(hub.path, "show", "--name-only", "--format=", "-z", "main").split("\0")[:-1]
    assert changed == ["memory/cautious/journal/é *.md", LEDGER]
    assert git(clone, "status", "--porcelain") == before
    assert git(clone, "rev-parse", "HEAD") == hub.head()


def test_leaving_a_lease_stores_what_was_not_yet_committed(hub):
    store = store_at(hub.clone())
    with store.lease("account"):
        store.delete(LEDGER)
    assert hub.read(LEDGER) is None


@pytest.mark.parametrize("one_clone", [False, True])
def test_both_journals_land_when_the_other_profile_pushed_first(hub, one_clone):
    clone = hub.clone()
    cautious, aggro = store_at(clone), store_at(clone if one_clone else hub.clone(), "memory/aggro/")
    with cautious.lease("account"):
        cautious.append(LEDGER, b"a\n")
        record(aggro, "b", AGGRO, lease="other")
        assert hub.read(LEDGER) == "0\n"
        cautious.commit("Record a")
    assert (hub.read(LEDGER), hub.read(AGGRO)) == ("0\na\n", "b\n")
    assert hub.subjects() == ["Record a", "Record b", "Start the desk"]
    assert git(clone, "status", "--porcelain") == ""


@pytest.mark.parametrize("dangling_head", [False, True])
def test_an_old_run_sees_fresh_main_whatever_the_branch_is_called(tmp_path, desk, dangling_head):
    hub = Hub(tmp_path, desk, branch="trunk")
    hub.push({"README.md": "Older\n"})
    old = hub.head()
    hub.push({CONTROL: "STATUS: PAUSED\n", "README.md": None})
    if dangling_head:
        git(hub.path, "symbolic-ref", "HEAD", "refs/heads/master")
    clone = hub.checkout(old)
    store = store_at(clone)
    assert switch(store) == "PAUSED"
    record(store, "a")
    assert hub.read(LEDGER) == "0\na\n"
    assert git(clone, "status", "--porcelain") == ""
    assert git(hub.path, "branch", "--format=%(refname:short)") == "trunk"


def test_an_empty_remote_says_what_to_do(hub):
    git(hub.path, "update-ref", "-d", "refs/heads/main")
    with pytest.raises(NotStored, match="git push -u origin HEAD"):
        store_at(hub.owner).refresh()


@pytest.mark.parametrize("here, there", [("ACTIVE", "PAUSED"), ("PAUSED", "ACTIVE"), ("oops", "ACTIVE")])
def test_an_uncommitted_switch_and_the_remotes_never_loosen_each_other(hub, caplog, here, there):
    hub.push({CONTROL: "STATUS: RISK_OFF\n"})
    clone = hub.clone()
    edit = f"STATUS: {here}\nACK: cautious CASH-1\n"
    write_files(clone, {CONTROL: edit})
    hub.push({CONTROL: f"STATUS: {there}\n"})
    store = store_at(clone)
    assert switch(store) == "PAUSED"
    assert parse_control(store.read(CONTROL)).acks == ()
    assert f"The desk counts as {'unclear' if here == 'oops' else 'PAUSED'}" in caplog.text
    assert (clone / CONTROL).read_text() == edit


def test_halt_needs_no_lease_and_keeps_everyones_notes(hub):
    clone = hub.clone()
    write_files(clone, {CONTROL: "STATUS: ACTIVE\nNOTE: mine\n"})
    hub.push({CONTROL: "STATUS: ACTIVE\nNOTE: theirs\n"})
    runner, store = store_at(hub.clone()), store_at(clone, CONTROL)
    with runner.lease("account"):
        store.refresh()
        halt(store)
        assert switch(runner) == "RISK_OFF"
    assert hub.read(CONTROL) == "STATUS: RISK_OFF\nNOTE: theirs\n"
    aside = git(clone, "for-each-ref", "--format=%(refname)", "refs/bullpen/aside")
    assert "NOTE: mine" in git(clone, "show", f"{aside}:{CONTROL}")


def on_a_feature_branch(hub):
    clone = hub.clone()
    git(clone, "switch", "-q", "-c", "idea")
    commit_files(clone, {CONTROL: "STATUS: ACTIVE\nNOTE: an idea\n", "README.md": "An idea\n"})
    return clone


def test_halt_reaches_main_from_a_feature_branch_and_takes_nothing_along(hub):
    store = store_at(on_a_feature_branch(hub), CONTROL)
    store.refresh()
    store.commit("Nothing was written")
    halt(store)
    assert (hub.read(CONTROL), hub.read("README.md")) == ("STATUS: RISK_OFF\n", FILES["README.md"])
    assert hub.subjects() == ["Halt", "Start the desk"]


@pytest.mark.parametrize("make_clone", [Hub.clone, on_a_feature_branch])
def test_halt_does_not_undo_a_pause_that_landed_meanwhile(hub, make_clone):
    store = store_at(make_clone(hub), CONTROL)
    store.refresh()
    hub.push({CONTROL: "STATUS: PAUSED\n"})
    with pytest.raises(NotStored, match="changed on the remote meanwhile"):
        halt(store)
    assert hub.read(CONTROL) == "STATUS: PAUSED\n"


def test_no_ledger_is_pushed_without_a_lease(hub):
    store = store_at(hub.clone())
    store.append(LEDGER, b"a\n")
    with pytest.raises(NotStored, match="only under its account's lease"):
        store.commit("Record a")
    assert hub.read(LEDGER) == FILES[LEDGER]


def test_writes_made_while_git_is_away_land_later(hub):
    clone = hub.clone()
    store = store_at(clone)
    with store.lease("account"):
        hub.disconnect(clone)
        store.append(LEDGER, b"a\n")
        with pytest.raises(NotStored):
            store.commit("Record a")
        store.check_lease()
        store.append(LEDGER, b"b\n")
        hub.reconnect(clone)
        store.commit("Record b")
        assert hub.read(LEDGER) == "0\na\nb\n"


@pytest.mark.parametrize("nth", [1, 2, 3], ids=["acquire", "commit", "release"])
def test_a_push_that_landed_with_its_answer_lost_counts_once(hub, monkeypatch, caplog, nth):
    run, pushes = Repository.run, []

    def lose_answer(self, *args, **options):
        output = run(self, *args, **options)
        pushes.extend(args[:1] if args[0] == "push" else ())
        if args[0] == "push" and len(pushes) == nth:
            raise GitFailed("the remote end hung up unexpectedly")
        return output

    monkeypatch.setattr(Repository, "run", lose_answer)
    record(store_at(hub.clone()), "a")
    record(store_at(hub.clone()), "b")
    assert hub.read(LEDGER) == "0\na\nb\n"
    assert hub.subjects() == ["Record b", "Record a", "Start the desk"]
    assert caplog.text == ""


def test_a_push_that_lands_and_then_hangs_times_out_and_loses_no_later_line(hub, monkeypatch):
    store = store_at(hub.clone())
    with store.lease("account"):
        hook = hub.hook("post-receive", "exec sleep 60")
        store.append(LEDGER, b"a\n")
        with monkeypatch.context() as patch, pytest.raises(NotStored, match="no answer"):
            patch.setattr(git_remote, "PUSH_TIMEOUT_S", 1)
            store.commit("Record a")
        hook.unlink()
        store.append(LEDGER, b"b\n")
        store.commit("Record b")
    assert hub.read(LEDGER) == "0\na\nb\n"


def test_a_protected_main_is_reported_and_the_lease_is_still_released(hub):
    hook = hub.hook("pre-receive", "if grep -q refs/heads/main; then echo GH013 protected; exit 1; fi")
    with pytest.raises(NotStored, match="GH013"):
        record(store_at(hub.clone()), "a")
    hook.unlink()
    record(store_at(hub.clone()), "b")
    assert hub.read(LEDGER) == "0\nb\n"


def test_an_error_never_shows_a_credential(hub):
    clone = hub.clone()
    store = store_at(clone)
    with store.lease("account"):
        hook = hub.hook("pre-receive", "echo denied https://me:s3/cret@git.invalid/desk?token=s3cret; exit 1")
        with pytest.raises(NotStored, match=r"denied https://git\.invalid/desk ") as failure:
            store.commit("Nothing")
        hook.unlink()
    assert "cret" not in str(failure.value)


def test_an_idle_wake_up_is_one_fetch_and_a_commit_is_one_push(hub, monkeypatch):
    store, calls, popen = store_at(hub.checkout()), [], subprocess.Popen
    monkeypatch.setattr(subprocess, "Popen", lambda command, **kw: calls.append(command[1]) or popen(command, **kw))

    def round_trips():
        made = [call for call in calls if call in ("fetch", "push", "ls-remote")]
        calls.clear()
        return made

    store.refresh()
    assert round_trips() == ["fetch"]
    with store.lease("account"):
        round_trips()
        store.append(LEDGER, b"a\n")
        store.commit("Record a")
        assert round_trips() == ["push"]
