import shutil

from tests.support import cli


def files(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def site(desk, out):
    return cli.bullpen("site", "--desk", desk, "--out", out, "--json")


def test_it_changes_nothing_in_the_desk_and_asks_no_host(troubled, tmp_path, proxy):
    before = files(troubled.desk)
    assert site(troubled.desk, tmp_path / "new").ok().json["index"] == str(tmp_path / "new/index.html")
    assert files(troubled.desk) == before and not proxy.requests and not proxy.refused


def test_a_folder_that_is_not_its_own_output_is_refused(empty, tmp_path):
    (tmp_path / "index.html").write_text("mine")
    for out in (tmp_path, tmp_path / "index.html", empty.desk):
        before = files(tmp_path), files(empty.desk)
        assert site(empty.desk, out).code == 2
        assert (files(tmp_path), files(empty.desk)) == before


def test_building_again_drops_its_old_pages_and_keeps_the_owners_files(empty, troubled, tmp_path):
    site(troubled.desk, tmp_path).ok()
    (tmp_path / "cautious/notes.html").write_text("mine")
    site(empty.desk, tmp_path).ok()
    assert not (tmp_path / "cautious/decisions-2026-03.html").exists()
    assert (tmp_path / "cautious/notes.html").read_text() == "mine"
    (tmp_path / "cautious/decisions-2026-03.html").write_text("mine too")
    assert "was not written by" in site(troubled.desk, tmp_path).json["error"]


def test_an_edited_ledger_is_named_and_none_of_its_figures_is_shown_but_the_other_profile_is(troubled, tmp_path):
    desk, out = shutil.copytree(troubled.desk, tmp_path / "desk"), shutil.copytree(troubled.out, tmp_path / "out")
    shutil.copytree(desk / "memory/cautious", desk / "memory/aggro", dirs_exist_ok=True)
    month = desk / "memory/cautious/ledger/2026-03.jsonl"
    month.write_text(month.read_text().replace('"price":"184', '"price":"284'))
    site(desk, out).ok()
    assert not files(out / "cautious") and "No incident" not in (out / "index.html").read_text()
    for page in ("index.html", "aggro/holdings.html"):
        assert "memory/cautious/ledger/2026-03.jsonl:" in (out / page).read_text()


def test_a_folder_that_is_no_desk_is_refused(tmp_path):
    assert "is not a desk" in site(tmp_path, tmp_path / "out").json["error"] and not files(tmp_path)
