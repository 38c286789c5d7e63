import json
from datetime import date, timedelta
from hashlib import sha256
from random import Random

import pytest

from bot.core import events as e
from bot.core.errors import BadInput
from tests.ledger.books import Books

SEEDS = range(25)


def random_steps(books, random):
    """Some three months of trading, a step at a time."""
    for days in range(0, 90, 3):
        books.on(date(2025, 3, 3) + timedelta(days=days))
        symbol, price = random.choice("ABC"), f"{random.uniform(5, 200):.2f}"
        held = int(books.book.qty(symbol))
        match random.randrange(6) if held else 0:
            case 0 | 1:
                books.buy(random.randint(1, 30), symbol, price, fee="0.07")
            case 2:
                books.sell(random.choice([held, random.randint(1, held)]), symbol, price, fee="0.03")
            case 3:
                books.split(symbol, held * random.choice([1, 2, 6]))
            case 4:
                books.cash("dividend", price, symbol)
            case 5:
                books.ledger.alert("UNCOVERED", symbol, "Shares have no stop.")
        books.record(e.BalanceAsserted(books.book.cash, {s: h.qty for s, h in books.book.holdings.items()}))
        books.close(random.randint(9000, 11_000), **dict.fromkeys(books.book.holdings, price))
        yield


def random_books(seed):
    books, random = Books(), Random(seed)
    list(random_steps(books, random))
    return books, random


def some_month(books, random):
    path = books.history.month_path(random.choice(books.history.months()))
    return path, books.store.read(path).splitlines(keepends=True)


def complaint(books):
    with pytest.raises(BadInput) as caught:
        books.history.whole()
    return caught.value.problems[0]


@pytest.mark.parametrize("seed", SEEDS)
def test_replay_gives_the_running_book_from_the_start_and_from_the_checkpoint(seed):
    books = Books()
    for _ in random_steps(books, Random(seed)):
        assert books.history.recent().book == books.book
    whole = books.history.whole()
    assert (whole.book, whole.head.hash) == (books.book, books.ledger.hash)
    assert (len(whole.months), len(books.history.recent().months)) == (3, 1)
    costs = sum(holding.cost for holding in books.book.holdings.values())
    assert books.book.cash + costs == 10_000 + books.book.realised + books.book.dividends


def test_a_ledger_written_by_many_runs_is_the_one_that_a_single_run_writes():
    books = Books()
    for _ in random_steps(books, Random(1)):
        books.reopen()
    assert books.ledger.hash == random_books(1)[0].ledger.hash


@pytest.mark.parametrize("seed", SEEDS)
def test_any_edited_character_is_found_on_its_line(seed):
    books, random = random_books(seed)
    path, lines = some_month(books, random)
    for _ in range(8):
        at = random.randrange(len(lines))
        line = bytearray(lines[at])
        line[random.randrange(len(line) - 1)] ^= 1
        books.store.write(path, b"".join([*lines[:at], line, *lines[at + 1 :]]))
        assert (complaint(books).file, complaint(books).line) == (path, at + 1)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_dropped_repeated_or_moved_line_is_found(seed):
    books, random = random_books(seed)
    path, lines = some_month(books, random)
    first, second = sorted(random.sample(range(len(lines)), 2))
    swapped = lines.copy()
    swapped[first], swapped[second] = lines[second], lines[first]
    for changed in (swapped, lines[:first] + lines[first + 1 :], lines[: first + 1] + lines[first:], lines[:-1]):
        books.store.write(path, b"".join(changed))
        assert "dropped" in complaint(books).cause


@pytest.mark.parametrize("name", ["2025-03.jsonl", "2025-04.jsonl", "2025-05.jsonl", "head.json"])
def test_a_dropped_file_is_found(name):
    books, _ = random_books(0)
    books.store.delete(f"{books.history.folder}/{name}")
    assert "dropped" in complaint(books).cause


def test_a_run_does_not_start_on_a_ledger_that_lost_its_last_line():
    books, _ = random_books(0)
    path = books.history.month_path("2025-05")
    books.store.write(path, b"".join(books.store.read(path).splitlines(keepends=True)[:-1]))
    with pytest.raises(BadInput, match="lines were dropped"):
        books.reopen()


def test_an_edited_checkpoint_is_passed_over():
    books, _ = random_books(0)
    running, path = books.book, books.history.checkpoint_path
    books.store.write(path, books.store.read(path).replace(b'"realised":"', b'"realised":"1', 1))
    assert books.reopen() == running
    assert len(books.ledger.months) == 3


def test_a_crash_between_a_line_and_the_head_loses_nothing():
    books = Books()
    head = books.store.read(books.history.head_path)
    books.buy(1, "AAA", 10)
    books.store.write(books.history.head_path, head)
    assert books.reopen().qty("AAA") == 1


@pytest.mark.parametrize("next_day", ["2025-05-30", "2025-06-02"])
@pytest.mark.parametrize(
    "save",
    [lambda text: text.replace(b"\n", b"\r\n"), bytes.rstrip, lambda text: text + b"\n"],
    ids=["crlf", "no last newline", "blank line"],
)
def test_a_ledger_that_git_or_an_editor_has_saved_is_read_and_extended(save, next_day):
    books, _ = random_books(0)
    for name in books.store.names(books.history.folder):
        path = f"{books.history.folder}/{name}"
        books.store.write(path, save(books.store.read(path)))
    books.reopen()
    books.on(next_day).buy(1, "NEW", 10)
    assert books.history.whole().book == books.book
    assert len(books.history.recent().months) == 1


def test_a_lines_hash_follows_the_published_recipe():
    books, previous = random_books(0)[0], ""
    for month in books.history.months():
        for line in books.store.read(books.history.month_path(month)).decode().splitlines():
            previous = sha256((previous + line.rpartition(',"hash":')[0]).encode()).hexdigest()
            assert json.loads(line)["hash"] == previous
    assert previous == books.ledger.hash
