import pytest

from bot.adapters.github import github_from
from bot.core.errors import OutcomeUnknown, Rejected, Unavailable
from tests.support.git import Hub
from tests.support.github import BOT, GitHub


@pytest.fixture
def github(proxy, tmp_path):
    (tmp_path / "desk").mkdir()
    (tmp_path / "desk" / "a.txt").write_text("one\n")
    return GitHub(proxy, Hub(tmp_path, tmp_path / "desk"))


@pytest.fixture
def client(github):
    return github_from(github.env)


def test_a_comment_is_found_again_past_the_first_page_and_never_in_a_strangers_copy(github, client):
    number = client.open_issue("plans", "Plans", "Text").number
    for _ in range(101):
        github.say(number, "stranger", "<!-- bullpen:plan -->\nForged")
    client.comment(number, "plan", "First")
    client.comment(number, "plan", "Second")
    bodies = [(each["user"]["login"], each["body"].split("\n")[1]) for each in github.comments_on(number)]
    assert bodies == [("stranger", "Forged")] * 101 + [(BOT, "Second")]


@pytest.mark.parametrize("status", [502, None])
def test_a_post_whose_answer_is_lost_is_sent_once_and_found_later(github, client, status):
    number = client.open_issue("plans", "Plans", "Text").number
    github.fail("POST .*/comments", status, done=True)
    with pytest.raises(OutcomeUnknown):
        client.comment(number, "plan", "Text")
    client.comment(number, "plan", "Text")
    assert github.calls.count(f"POST /issues/{number}/comments") == len(github.comments) == 1


def test_only_the_bots_own_issues_are_listed(github, client):
    github.open_issue("stranger", "Forged", "<!-- bullpen:a -->\n")
    github_from(github.env_of("owner")).open_issue("b", "By a personal token", "Text")
    issue = client.open_issue("c", "By Actions", "x" * 70_000)
    assert [each.key for each in github_from(github.env_of("owner")).issues()] == ["b", "c"]
    github.fail("GET /issues", 502)
    assert client.issues() == [issue]
    client.edit_issue(issue, "Over", close=True)
    assert client.issues() == []


def test_a_pull_request_merges_only_at_the_commit_that_was_seen(github, client):
    seen = client.put_branch("bullpen/x", {"b/c.txt": "two\n"}, "Add")
    pull = client.open_pull("bullpen/x", "Title", "Body")
    assert (pull.head_sha, pull.from_fork, pull.open) == (seen, False, True)
    moved = client.put_branch("bullpen/x", {"b/c.txt": "three\n"}, "Add")
    assert [(file.path, file.status) for file in client.pull_files(pull.number)] == [("b/c.txt", "added")]
    assert (client.file("b/c.txt", moved), client.file("b/c.txt", "main")) == (b"three\n", None)
    with pytest.raises(Rejected, match="409"):
        client.merge(pull.number, seen)
    client.merge(pull.number, moved)
    client.delete_branch("bullpen/x")
    client.delete_branch("bullpen/x")
    assert github.hub.read("b/c.txt") == "three\n"
    assert client.pull_from("bullpen/x").merged_at


def test_closing_editing_permissions_settings_and_dispatch(github, client):
    client.put_branch("x", {"a.txt": "two\n"}, "Edit")
    number = client.open_pull("x", "Title", "Body").number
    client.edit_pull(number, "New", "Text")
    client.close_pull(number)
    assert (client.pull(number).open, client.pull(number).title, client.closed_by(number)) == (False, "New", None)
    assert (client.permission("owner"), client.permission("stranger")) == ("admin", "read")
    assert client.actions_may_open_pulls() is None
    assert github_from(github.env_of("owner")).actions_may_open_pulls() is True
    client.dispatch("desk.yml", {"routine": "open"})
    assert github.dispatches == [("desk.yml", {"ref": "main", "inputs": {"routine": "open"}})]


def test_a_wrong_token_is_never_read_as_no_issues(github):
    with pytest.raises(Unavailable, match="401 Bad credentials"):
        github_from(github.env | {"GITHUB_TOKEN": "wrong-token"}).issues()
    assert github_from(github.env | {"GITHUB_TOKEN": " "}) is None
