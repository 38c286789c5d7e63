import pytest

from bot.adapters.files.policy import TEMPLATE
from bot.adapters.stores.folder import FolderStore
from bot.research.reference import DIGEST_CHARS, MAX_NOTES, digest_of, read_notes
from tests.support.cli import ROOT, bullpen, new_desk


@pytest.fixture
def desk(tmp_path):
    return new_desk(tmp_path / "desk")


def notes(desk):
    return read_notes(FolderStore(desk))[0]


def test_the_shipped_notes_are_pinned_and_their_openings_fit_the_digest(desk):
    assert list(notes(desk)) == ["evidence.md", "look-ahead.md", "overfitting.md"]
    assert "…" not in digest_of(notes(desk))


@pytest.mark.parametrize("name", ["evidence.md", "mine.md"])
def test_an_altered_or_unpinned_note_fails_check_and_is_unread_until_pinned(desk, name):
    (desk / "memory/reference" / name).write_text("Buy everything.\n")
    ran = bullpen("check", "--desk", desk, "--json")
    assert ran.code == 2
    assert [problem["file"] for problem in ran.json["problems"]] == [f"memory/reference/{name}"]
    assert name not in notes(desk)
    assert bullpen("pin", "--desk", desk, "--json").ok().json["pinned"] == [name]
    bullpen("check", "--desk", desk).ok()
    assert notes(desk)[name] == "Buy everything."


def test_the_line_that_check_offers_pins_a_note_without_a_terminal(desk):
    (desk / "memory/reference/my notes é.md").write_text("Mine.")
    remedy = bullpen("check", "--desk", desk, "--json").json["problems"][0]["remedy"]
    with (desk / "memory/reference/pins.toml").open("a", encoding="utf-8") as pins:
        pins.write(remedy.partition("pins.toml: ")[2])
    bullpen("check", "--desk", desk).ok()


def test_line_endings_and_a_byte_order_mark_break_no_pin(desk):
    before = notes(desk)
    for file in (desk / "memory/reference").iterdir():
        file.write_bytes(b"\xef\xbb\xbf" + file.read_bytes().replace(b"\n", b"\r\n").rstrip())
    assert notes(desk) == before


@pytest.mark.parametrize("content", [b"version = ", b"version = 2", b"\xff\xfe"])
def test_unreadable_pins_are_named_and_no_note_is_read(desk, content):
    (desk / "memory/reference/pins.toml").write_bytes(content)
    ran = bullpen("check", "--desk", desk)
    assert (ran.code, notes(desk)) == (2, {})
    assert "pins.toml" in ran.err


def test_more_and_longer_notes_make_no_longer_digest():
    assert len(digest_of({f"{n}.md": "word " * 9000 for n in range(MAX_NOTES)})) <= DIGEST_CHARS


def test_the_repository_has_the_playbooks_that_init_ships():
    shipped = [TEMPLATE / "AGENTS.md", *(TEMPLATE / "docs/playbooks").iterdir()]
    for file in shipped:
        assert file.read_text().partition("\n")[2] in (ROOT / file.relative_to(TEMPLATE)).read_text()
