"""The steps of a run as a workflow runs them, each with only its own secrets, and the shared lease between them."""

from tests.support.git import git


def step(live, name, clone, profile="cautious", keys=None):
    keys = name in ("guard", "execute") if keys is None else keys
    return live.run(None, "--step", name, profile=profile, clone=clone, keys=keys)


def stored(live, folder, profile="cautious"):
    return {file.name: file.read_bytes() for file in (live.main() / "memory" / profile / folder).glob("*.json")}


def test_propose_needs_no_key_and_no_remote_and_store_commits_its_work(live):
    clone = live.at("09:40").fresh_clone()
    step(live, "guard", clone).ok()
    before = live.events()
    live.hub.disconnect(clone)
    step(live, "propose", clone).ok()
    live.hub.reconnect(clone)
    assert not stored(live, "packets")
    step(live, "store", clone).ok()
    assert list(stored(live, "packets")) == list(stored(live, "plans")) == ["2026-03-02-1.json"]
    assert live.events() == before
    assert not git(clone, "status", "--porcelain").strip()
    step(live, "execute", clone).ok()
    assert live.books.positions["AAPL"] > 0


def test_overlapping_runs_keep_the_first_packet_and_its_own_plan(live):
    first, second = live.at("08:00").fresh_clone(), live.fresh_clone()
    for clone in (first, second):
        step(live, "guard", clone).ok()
    live.at("08:05")
    agents = first / "policy" / "agents.toml"
    agents.write_text(agents.read_text() + "min_confidence = 0.99\n")  # So that only the second has a plan.
    for clone in (first, second):
        step(live, "propose", clone).ok()
    step(live, "store", first).ok()
    packets = stored(live, "packets")
    step(live, "store", second).ok()
    assert len(packets) == 1
    assert stored(live, "packets") == packets
    assert not stored(live, "plans")


def test_a_busy_shared_lease_is_a_warning_and_the_run_still_buys(live, caplog):
    step(live, "guard", live.at("08:00").fresh_clone()).ok()  # This run dies with the lease.
    live.run("08:05").ok()
    assert "The shared lease could not be had" in caplog.text
    live.run("09:35").ok()
    assert live.books.positions["AAPL"] > 0


def test_store_releases_the_lease_when_propose_never_ran(live, caplog):
    clone = live.at("08:00").fresh_clone()
    step(live, "guard", clone).ok()
    (clone / "memory" / "shared" / "research").mkdir(parents=True)
    (clone / "memory" / "shared" / "research" / "paid-for.json").write_text("{}")
    step(live, "store", clone).ok()
    assert live.read("memory/shared/research/paid-for.json") == "{}"
    live.run("08:01").ok()
    assert "shared lease" not in caplog.text
    assert stored(live, "plans")


def test_store_with_nothing_to_store_needs_no_remote(live):
    clone = live.fresh_clone()
    live.hub.disconnect(clone)
    step(live, "store", clone).ok()
