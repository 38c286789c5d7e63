import pytest

from bot.adapters.stores.folder import FolderStore
from bot.core.errors import LeaseBusy, LeaseLost, NotStored
from tests.adapters.stores.desk import LEDGER, record, store_at
from tests.support.git import git, write_files


@pytest.mark.parametrize(
    "path", ["memory/control.md", "memory/cautious2/a", "memory/cautious/../control.md", "/memory/cautious/a"]
)
def test_a_store_changes_only_its_own_paths(desk, path):
    store = store_at(desk)
    for change in (lambda: store.write(path, b"x"), lambda: store.append(path, b"x"), lambda: store.delete(path)):
        with pytest.raises(NotStored, match="writes only memory/cautious"):
            change()


def test_a_desk_inside_another_repository_is_a_plain_folder(hub):
    before = hub.head()
    store = store_at(hub.owner / "inner")
    record(store, "a")
    assert type(store) is FolderStore
    assert store.read(LEDGER) == b"a\n"
    assert git(hub.owner, "rev-parse", "HEAD") == hub.head() == before


def test_the_os_lock_admits_one_holder(desk, monkeypatch):
    monkeypatch.setattr("bot.adapters.stores.lease.LEASE_WAIT_S", 0)
    with store_at(desk).lease("account"), pytest.raises(LeaseBusy, match="on this host"):
        record(store_at(desk), "a")
    record(store_at(desk), "b")
    assert (desk / LEDGER).read_text() == "0\nb\n"


def test_a_held_lease_is_resumed_only_by_the_profile_that_took_it(desk):
    store_at(desk).hold("shared", 20)
    other = store_at(desk, "memory/aggro/")
    assert not other.holds("shared")
    with pytest.raises(LeaseLost), other.resume("shared"):
        pass
    with pytest.raises(LeaseBusy, match="15:20:00 UTC"):
        other.hold("shared", 20)
    with store_at(desk).resume("shared"):
        pass
    other.hold("shared", 20)
    assert other.holds("shared")


def test_without_a_remote_it_commits_its_own_files_locally(desk):
    git(desk, "init", "-q")
    git(desk, "add", "README.md")
    write_files(desk, {"memory/cautious/.a.1.draft": "half"})
    record(store_at(desk), "a")
    record(store_at(desk), "b")
    assert git(desk, "log", "--format=%s").splitlines() == ["Record b", "Record a"]
    assert git(desk, "ls-tree", "-r", "--name-only", "HEAD") == LEDGER
    assert git(desk, "status", "--porcelain", "-uno") == "A  README.md"
