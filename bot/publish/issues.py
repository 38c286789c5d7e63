"""Incidents as issues that open, update and close themselves. One that a person closes stays so until it changes."""

from bot.core.notify import Forge
from bot.publish.outbox import fingerprint
from bot.publish.post import Post
from bot.reports.incidents import CLOSES_ITSELF, Incident, incident, incidents
from bot.reports.markdown import escape

RUN_FAILED = "RUN_FAILED"


def failure_changed(post: Post) -> bool:
    found = _failed_run(post).get(RUN_FAILED)
    return fingerprint(found.body if found else "") != post.outbox.incidents.get(RUN_FAILED, "")


def sync_incidents(post: Post, forge: Forge) -> None:
    shown, wanted = post.outbox.incidents, _failed_run(post)
    if desk := post.desk:
        wanted |= incidents(post.profile, desk.ledger.book, post.entries, desk.calendar)
    marks = {code: fingerprint(found.body) for code, found in wanted.items()}
    # Without a readable ledger nothing is known to be over.
    changed = [code for code in {**marks, **(shown if desk else {})} if marks.get(code) != shown.get(code)]
    tickets = forge.tickets() if changed else []
    prefix = f"incident:{post.profile}:"
    # An issue can outlive the outbox's memory of it, as when the profile moves to another account.
    strays = [each.key.removeprefix(prefix) for each in tickets if desk and each.key.startswith(prefix)]
    for code in dict.fromkeys([*changed, *(code for code in strays if code not in wanted)]):
        key = prefix + code
        ours = [ticket for ticket in tickets if ticket.key == key]
        if code not in wanted:
            for ticket in ours:
                story = ticket.body.removesuffix(CLOSES_ITSELF)
                forge.edit_ticket(ticket, f"**This was over by {post.today()}.**\n\n{story}", close=True)
                post.said.append(f"Closed {ticket.url}")
            shown.pop(code, None)
            continue
        if ours:
            forge.edit_ticket(ours[0], wanted[code].body)
        else:
            post.said.append(f"Opened {forge.open_ticket(key, wanted[code].title, wanted[code].body).url}")
        shown[code] = marks[code]


def _failed_run(post: Post) -> dict[str, Incident]:
    if not (failure := post.outbox.failure):
        return {}
    log = [f"[The run's log]({failure.run_url})"] if failure.run_url else []
    return {RUN_FAILED: incident(post.profile, RUN_FAILED, [*map(escape, failure.causes), *log])}
