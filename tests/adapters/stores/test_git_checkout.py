import os
from itertools import count

import pytest

from bot.adapters.stores.git_objects import Repository
from bot.core.errors import NotStored
from tests.adapters.stores.desk import FILES, LEDGER, LIMITS, POLICY, record, store_at
from tests.support.git import commit_files, git, write_files

FEBRUARY = "memory/cautious/ledger/2027-02.jsonl"


@pytest.mark.parametrize("committed", [False, True])
@pytest.mark.parametrize("file", [LEDGER, FEBRUARY])
def test_the_remotes_ledger_wins_and_the_leftovers_are_kept_aside(hub, caplog, file, committed):
    clone = hub.clone()
    (commit_files if committed else write_files)(clone, {file: "stale\n", "memory/cautious/lessons.md": "kept\n"})
    record(store_at(hub.clone()), "a")
    record(store_at(clone), "b")
    assert (hub.read(LEDGER), hub.read(FEBRUARY)) == ("0\na\nb\n", None)
    assert hub.read("memory/cautious/lessons.md") == "kept\n"
    assert git(clone, "status", "--porcelain") == ""
    aside = caplog.text.split("git show ")[1].split()[0]
    assert git(clone, "show", f"{aside}:{file}") == "stale"


def test_leftovers_that_nobody_superseded_are_pushed_by_the_next_run(hub):
    clone = hub.clone()
    write_files(clone, {LEDGER: "0\nleft\n"})
    hub.push({"memory/cautious/plans/today.json": "{}"})
    record(store_at(clone), "a")
    assert hub.read(LEDGER) == "0\nleft\na\n"


def test_the_owners_uncommitted_edits_outlive_changes_on_main(hub, caplog):
    clone = hub.clone()
    write_files(clone, {POLICY: LIMITS.replace("20", "10"), "README.md": "Mine\n", "new.txt": "mine\n"})
    hub.push({POLICY: LIMITS.replace("15", "5"), "README.md": "Theirs\n", "new.txt": "theirs\n"})
    record(store_at(clone), "a")
    assert (clone / POLICY).read_text() == LIMITS.replace("20", "10").replace("15", "5")
    assert ((clone / "README.md").read_text(), (clone / "new.txt").read_text()) == ("Mine\n", "mine\n")
    assert "README.md changed on the remote too" in caplog.text
    assert (hub.read(POLICY), hub.read("README.md")) == (LIMITS.replace("15", "5"), "Theirs\n")


@pytest.mark.parametrize("edit", [write_files, commit_files])
def test_a_clash_in_policy_stops_every_run_until_the_owner_settles_it(hub, edit):
    clone = hub.clone()
    edit(clone, {POLICY: "position = 99\n"})
    hub.push({POLICY: "position = 5\n"})
    for _ in range(2):
        with pytest.raises(NotStored, match=f"{POLICY} changed"), store_at(clone).lease("account"):
            pass
    assert (clone / POLICY).read_text() == "position = 99\n"
    record(store_at(hub.clone()), "the lease is free")


def test_the_owners_unpushed_commit_on_main_stays_theirs_to_push(hub):
    clone = hub.clone()
    commit_files(clone, {"README.md": "Unpushed\n"}, "Mine")
    record(store_at(clone), "a")
    record(store_at(hub.clone()), "b")
    record(store_at(clone), "c")
    assert (hub.read(LEDGER), hub.read("README.md")) == ("0\na\nb\nc\n", FILES["README.md"])
    assert git(clone, "status", "--porcelain") == ""
    git(clone, "push", "-q")
    assert (hub.read(LEDGER), hub.read("README.md")) == ("0\na\nb\nc\n", "Unpushed\n")
    assert hub.subjects().count("Merge the desk's runs") == 1


@pytest.mark.parametrize("shallow", [False, True])
def test_a_feature_branch_pushes_nothing_to_main(hub, shallow):
    before, clone = hub.head(), hub.clone()
    git(clone, "switch", "-q", "-c", "idea")
    commit_files(clone, {POLICY: "position = 99\n"})
    if shallow:
        git(clone, "push", "-q", "origin", "idea")
        clone = hub.checkout("idea")
    with pytest.raises(NotStored, match="commits that are not on origin/main"):
        record(store_at(clone), "a")
    assert hub.head() == before


def test_the_owners_unfinished_rebase_is_left_alone(hub):
    clone = hub.clone()
    commit_files(clone, {"README.md": "Mine\n"})
    hub.push({"README.md": "Theirs\n"})
    git(clone, "pull", "--rebase", check=False)
    with pytest.raises(NotStored, match="rebase is under way"):
        store_at(clone).refresh()
    git(clone, "rebase", "--skip")
    record(store_at(clone), "a")
    assert hub.read(LEDGER) == "0\na\n"


def test_lock_files_left_by_a_killed_git_are_cleared(hub):
    clone = hub.clone()
    locks = [f"{name}.lock" for name in ("index", "HEAD", "refs/heads/main", "refs/bullpen/main", "bullpen/index")]
    for name in ("bullpen/running", *locks):
        write_files(clone, {f".git/{name}": ""})
        os.utime(clone / f".git/{name}", (0, 0))
    hub.push({"README.md": "Newer\n"})
    record(store_at(clone), "a")
    assert hub.read(LEDGER) == "0\na\n"
    assert git(clone, "status", "--porcelain") == ""


class Killed(BaseException):
    pass


def test_after_death_at_any_step_the_next_run_in_that_clone_works(hub, monkeypatch):
    clone, run = hub.clone(), Repository.run
    write_files(clone, {"README.md": "The owner's edit\n"})
    for fatal in count(1):
        hub.push({POLICY: f"position = {fatal}\n"})
        steps = []

        def mortal(self, *args, fatal=fatal, steps=steps, **options):
            if args[0] in ("fetch", "push", "update-ref", "checkout-index") or "--refresh" in args:
                steps.append(args[0])
            if len(steps) >= fatal:
                raise Killed
            return run(self, *args, **options)

        with monkeypatch.context() as patch:
            patch.setattr(Repository, "run", mortal)
            try:
                record(store_at(clone), f"dying {fatal}")
                break
            except Killed:
                written = (clone / LEDGER).read_text()
        hub.push({POLICY: f"position = -{fatal}\n"})
        record(store_at(clone), fatal)
        assert hub.read(LEDGER) == f"{written}{fatal}\n"
        assert git(clone, "status", "--porcelain") == " M README.md"
    assert fatal > 10
