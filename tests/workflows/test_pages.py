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


def test_it_is_built_even_if_a_profile_failed_and_is_given_no_secret():
    due, site = WAKE["jobs"]["due"], WAKE["jobs"]["site"]
    assert due["outputs"]["site"] == "${{ steps.due.outputs.site }}"
    assert site["needs"] == ["due", "desk"]
    assert site["if"] == "${{ !cancelled() && (needs.due.outputs.site || needs.desk.result == 'failure') }}"
    assert site["uses"] == "./.github/workflows/pages.yml" and "secrets" not in site


def test_the_job_that_can_publish_runs_none_of_the_desks_code():
    assert set(PAGES["jobs"]["build"]["permissions"].values()) == {"read"}
    assert not any("uses" in step for step in PAGES["jobs"]["deploy"]["steps"])


def test_two_runs_that_one_commit_started_both_publish(actions, live):
    (deploy,), started = PAGES["jobs"]["deploy"]["steps"], live.hub.head()
    assert PAGES["jobs"]["build"]["outputs"]["commit"] == "${{ steps.checkout.outputs.commit }}"
    for artifact in (1, 2):
        live.edit({"README.md": f"Version {artifact}"})
        env = {"GITHUB_SHA": started, "COMMIT": live.hub.head(), "ARTIFACT": str(artifact)}
        assert actions.shell(deploy, actions.folder, env).returncode == 0
    assert list(actions.github.deployments.values()) == [1, 2]
    assert actions.shell(deploy, actions.folder, env | {"COMMIT": "0" * 40}).returncode != 0
