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
    assert (site["needs"], site["if"]) == (["due", "desk"], "${{ !cancelled() && needs.due.outputs.site }}")
    assert site["uses"] == "./.github/workflows/pages.yml" and "secrets" not in site


def test_the_job_that_can_publish_runs_none_of_the_desks_code():
    assert set(PAGES["jobs"]["build"]["permissions"].values()) == {"read"}
    assert [step["uses"].partition("@")[0] for step in PAGES["jobs"]["deploy"]["steps"]] == ["actions/deploy-pages"]
