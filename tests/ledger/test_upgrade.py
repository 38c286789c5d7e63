"""Lines of earlier versions, as those versions wrote them, replayed by today's code."""

from decimal import Decimal as D
from hashlib import sha256

import msgspec

from bot.core import events as e
from bot.ledger.book import Book
from bot.ledger.chain import Head, read_lines
from bot.ledger.replay import apply

AT = "2026-03-03T14:45:00Z"
OPENED = {"type": "AccountOpened", "venue": "alpaca", "account": "0" * 8, "market": "stocks", "day": "2026-03-02"}
OPENED |= {"cash": "0", "equity": "2000", "cursor": "", "positions": [["MSFT", "10", "200"]]}
MISSED = {"type": "SplitMissed", "symbol": "MSFT", "ex_date": "2026-03-03", "ratio": "2"}
APPLIED = {"type": "SplitApplied", "id": "a1", "executed_at": AT, "symbol": "MSFT", "added_qty": "10"}


def replayed(version, *events):
    content, digest, book = b"", "", Book()
    for seq, event in enumerate((OPENED, *events), 1):
        body = msgspec.json.encode({"v": version, "seq": seq, "at": AT, "event": event})[:-1]
        digest = sha256(digest.encode() + body).hexdigest()
        content += b'%b,"hash":"%b"}\n' % (body, digest.encode())
    for _, entry, _ in read_lines(content, "ledger", Head()):
        assert type(entry.event) is not e.SplitApplied
        apply(book, entry)
    return book, book.holdings["MSFT"]


def test_an_applied_split_is_read_as_a_reorganization():
    book, holding = replayed(2, APPLIED)
    assert (holding.qty, holding.average_cost, book.cursor) == (20, 100, "a1")


def test_a_missed_split_of_version_1_stays_in_the_result_and_gives_the_loss_cut_its_new_cost():
    book, holding = replayed(1, MISSED)
    assert (holding.qty, holding.managed_cost, holding.profit, book.paid_in()) == (10, 100, -1000, 0)
    assert book.distorted_by() == ["MSFT"]


def test_a_missed_split_of_version_1_that_came_after_all_is_not_counted_twice():
    _, holding = replayed(1, MISSED, APPLIED)
    assert (holding.qty, holding.managed_cost, holding.profit) == (20, 100, 0)


def test_a_missed_split_of_version_2_distorts_nothing():
    book, holding = replayed(2, MISSED | {"paid_in": "-1000"})
    assert (holding.managed_cost, holding.profit, book.paid_in(), book.distorted_by()) == (100, 0, D(-1000), [])
