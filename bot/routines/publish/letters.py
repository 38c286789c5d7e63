"""Telegram: the ledger's news becomes numbered letters, which leave the outbox once they have arrived.

Telegram cannot be asked what it has received. So a letter whose fate is unknown is sent again, under the same number.
"""

from bot.core.errors import OutcomeUnknown
from bot.core.outreach import Messenger, Span
from bot.core.spelling import counted
from bot.reports.story import tell
from bot.reports.telegram import news, render_news
from bot.routines.publish.post import Post

MOST_DOUBTS = 3
PACE_S = 1.0  # Telegram takes about one message a second for a chat.


def has_news(post: Post) -> bool:
    return post.desk is not None and post.outbox.told != post.desk.ledger.seq


def write_news(post: Post) -> None:
    if not (desk := post.desk) or not has_news(post):
        return
    told, now = (tell(part, desk.calendar, post.profile) for part in (post.entries[: post.outbox.told], post.entries))
    title = f"{post.profile} ({desk.label})" if desk.label else post.profile
    post.outbox.enqueue(render_news(news(told, now), title, desk.calendar.market.benchmark))
    post.outbox.told = len(post.entries)


def send_letters(post: Post, messenger: Messenger) -> None:
    """In order. It stops at the first that fails."""
    outbox = post.outbox
    while outbox.letters:
        letter = outbox.letters[0]
        spans = [*letter.spans, Span(name := f"{post.profile}-{letter.number}", "code")]
        if letter.doubts:
            spans.append(Span(" You may have had this one already.", "i"))
        if outbox.dropped:
            spans.append(Span(f" {counted(outbox.dropped, 'earlier message')} may be missing: see the journal.", "i"))
        try:
            messenger.send(spans)
        except OutcomeUnknown:
            letter.doubts += 1
            if letter.doubts == MOST_DOUBTS:  # Each of them may have arrived.
                del outbox.letters[0]
                outbox.dropped += 1
            raise
        del outbox.letters[0]
        outbox.dropped = 0
        post.said.append(f"Sent {name} on Telegram.")
        if outbox.letters:
            post.clock.sleep(PACE_S)
