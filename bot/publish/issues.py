"""Opens, updates and closes a GitHub issue for each incident. One closed by hand returns if the incident changes."""

from bot.core.notify import GitHub
from bot.publish.context import Publisher
from bot.publish.outbox import fingerprint
from bot.reports.incidents import CLOSES_ITSELF, Incident, incident, incidents
from bot.reports.markdown import escape

RUN_FAILED = "RUN_FAILED"


def failure_changed(publisher: Publisher) -> bool:
    found = _failed_run(publisher).get(RUN_FAILED)
    return fingerprint(found.body if found else "") != publisher.outbox.incidents.get(RUN_FAILED, "")


def sync_incidents(publisher: Publisher, github: GitHub) -> None:
    shown, wanted = publisher.outbox.incidents, _failed_run(publisher)
    if desk := publisher.desk:
        wanted |= incidents(publisher.profile, desk.ledger.book, publisher.entries, desk.calendar)
    marks = {code: fingerprint(found.body) for code, found in wanted.items()}
    # Without a readable ledger, no incident is known to have ended, so no issue is closed.
    changed = [code for code in {**marks, **(shown if desk else {})} if marks.get(code) != shown.get(code)]
    issues = github.issues() if changed else []
    prefix = f"incident:{publisher.profile}:"
    # Also close open issues that the outbox has no record of, as after the profile moved to another account.
    strays = [each.key.removeprefix(prefix) for each in issues if desk and each.key.startswith(prefix)]
    for code in dict.fromkeys([*changed, *(code for code in strays if code not in wanted)]):
        key = prefix + code
        ours = [issue for issue in issues if issue.key == key]
        if code not in wanted:
            for issue in ours:
                body = issue.body.removesuffix(CLOSES_ITSELF)
                github.edit_issue(issue, f"**This was over by {publisher.today()}.**\n\n{body}", close=True)
                publisher.said.append(f"Closed {issue.url}")
            shown.pop(code, None)
            continue
        if ours:
            github.edit_issue(ours[0], wanted[code].body)
        else:
            publisher.said.append(f"Opened {github.open_issue(key, wanted[code].title, wanted[code].body).url}")
        shown[code] = marks[code]


def _failed_run(publisher: Publisher) -> dict[str, Incident]:
    if not (failure := publisher.outbox.failure):
        return {}
    log = [f"[The run's log]({failure.run_url})"] if failure.run_url else []
    return {RUN_FAILED: incident(publisher.profile, RUN_FAILED, [*map(escape, failure.causes), *log])}
