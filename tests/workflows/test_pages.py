import yaml

from tests.support import cli

WAKE, PAGES = (yaml.safe_load((cli.ROOT / f".github/workflows/{name}.yml").read_text()) for name in ("wake", "pages"))


def test_the_dashboard_is_built_only_after_the_open_the_close_or_a_forced_run(actions, live):
    built = {}
    for time in ("08:10", "09:47", "12:42", "14:26", "16:32", "18:53"):
        live.at(time)
        built[time] = "site" in actions.step("due").ok().outputs
        live.run().ok()
    assert [time for time in built if built[time]] == ["09:47", "16:32"]
    assert actions.step("due", "--force", "true").outputs["site"] == "true"


def test_in_review_mode_it_is_also_built_after_the_research(actions, live):
    live.run("09:47").ok()
    live.run("16:32").ok()
    live.replace("policy/profiles/cautious.toml", 'mode = "auto"', 'mode = "review"')
    live.run("18:53").ok()
    live.at("Tue 08:10")
    assert "site" in actions.step("due").ok().outputs


def test_a_failed_run_is_on_the_next_build_and_the_run_after_it_asks_for_another(actions, live, tmp_path):
    def overview():
        cli.bullpen("site", "--desk", live.main(), "--out", tmp_path / "site").ok()
        return (tmp_path / "site/index.html").read_text()

    live.run("09:47").ok()
    live.env = {"ALPACA_API_SECRET_KEY": "revoked"}
    assert live.run("10:26").code == 1
    assert "Alpaca refused the keys" in overview()
    live.env = {}
    live.at("12:42")
    assert "site" in actions.step("due").ok().outputs
    live.run().ok()
    assert "No incident" in overview()
    live.at("14:26")
    assert "site" not in actions.step("due").ok().outputs


def test_it_is_built_even_if_a_profile_failed_and_is_given_no_secret():
    due, site = WAKE["jobs"]["due"], WAKE["jobs"]["site"]
    assert due["outputs"]["site"] == "${{ steps.due.outputs.site }}"
    assert site["needs"] == ["due", "desk", "portfolios", "league", "watchlist"]
    failed = "needs.desk.result == 'failure' || needs.portfolios.result == 'failure'"
    assert site["if"] == "${{ !cancelled() && (needs.due.outputs.site || " + failed + ") }}"
    assert site["uses"] == "./.github/workflows/pages.yml" and "secrets" not in site


def test_the_job_that_can_publish_runs_none_of_the_desks_code():
    assert set(PAGES["jobs"]["build"]["permissions"].values()) == {"read"}
    assert not any("uses" in step for step in PAGES["jobs"]["deploy"]["steps"])


def test_a_job_that_the_caller_skipped_does_not_skip_the_deployment():
    assert "!cancelled() && needs.build.result == 'success'" in PAGES["jobs"]["deploy"]["if"]


def test_two_runs_that_one_commit_started_both_publish(actions, live):
    (deploy,), started = PAGES["jobs"]["deploy"]["steps"], live.hub.head()
    assert PAGES["jobs"]["build"]["outputs"]["commit"] == "${{ steps.checkout.outputs.commit }}"
    for artifact in (1, 2):
        live.edit({"README.md": f"Version {artifact}"})
        env = {"GITHUB_SHA": started, "COMMIT": live.hub.head(), "ARTIFACT": str(artifact)}
        assert actions.shell(deploy, actions.folder, env).returncode == 0
    assert list(actions.github.deployments.values()) == [1, 2]
    assert actions.shell(deploy, actions.folder, env | {"COMMIT": "0" * 40}).returncode != 0
