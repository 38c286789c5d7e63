"""What a backtest leaves in its folder: two CSV files, and a desk that every command can open."""

import shutil
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec

from bot.adapters.cores import forked_listener
from bot.adapters.stores.folder import FolderStore
from bot.analytics.backtest_facts import write_backtest_facts
from bot.analytics.shadow_record import BooksHead, ForwardReturn, ShadowFiles
from bot.core.errors import BadInput
from bot.core.events import Entry
from bot.core.money import plain
from bot.core.paths import MEMORY, profile_path
from bot.ledger.history import History
from bot.reports.tables import table_rows
from bot.routines.desk import Desk
from bot.simulation.backtest import Backtest
from bot.simulation.recorder import Document
from bot.simulation.shadows.outcomes import forward_returns
from bot.simulation.shadows.signals import agents_days

MARKER = "SIMULATED.txt"
MARKER_TEXT = "A Bullpen backtest or demo wrote this folder. Running one into it again replaces its results.\n"
BATCH = 200  # The events in each message to the writer process. Few, so that it finishes soon after the trading.
Batch = tuple[bytes, list[Document]]


def check_out(out: Path, profiles: list[str], *, is_comparison: bool = False) -> None:
    """Raises BadInput unless `out` is new, empty or holds earlier results of the same kind, which may be replaced."""
    if out.exists() and not (out / MARKER).is_file() and (not out.is_dir() or any(out.iterdir())):
        raise BadInput(f"{out} holds something other than a backtest's results. Choose a new or empty folder.")
    # A backtest and a comparison would overwrite each other's equity.csv.
    if (out / (MEMORY if is_comparison else "variants.csv")).exists():
        raise BadInput(f"{out} holds a {'backtest' if is_comparison else 'comparison'}. Choose another folder.")
    for profile in profiles:
        history = History(FolderStore(out), profile)
        opening = history.recent().book.opening if history.months() else None
        if opening and not opening.label:
            raise BadInput(f"{out} holds a real ledger for {profile}. Choose another folder.")


def save_desk(backtest: Backtest, out: Path, policy: Path) -> None:
    desk = backtest.desk
    write_facts(desk)
    prepare_out(out, desk.profile.name, policy)
    backtest.store.save(out)


def prepare_out(out: Path, profile: str, policy: Path) -> None:
    """Makes `out` a desk with this policy, and removes the profile's earlier results from it."""
    out.mkdir(parents=True, exist_ok=True)
    (out / MARKER).write_text(MARKER_TEXT, encoding="utf-8")
    if policy.resolve() != (out / "policy").resolve():
        shutil.copytree(policy, out / "policy", dirs_exist_ok=True, copy_function=shutil.copyfile)
    if (old := out / profile_path(profile)).exists():
        shutil.rmtree(old)


def write_facts(desk: Desk) -> None:
    write_backtest_facts(desk.store, desk.profile.name, desk.universe.sectors(), _outcomes(desk))


def _outcomes(desk: Desk) -> list[ForwardReturn]:
    """Returns each researched symbol's later return, or nothing if the shadow books already record those."""
    if ShadowFiles(desk.store, desk.profile.name).books(BooksHead):
        return []
    days, universe = agents_days(desk.ledger.recorded, desk.calendar), desk.universe.instruments
    return [outcome for _, outcome in forward_returns(desk.feed, universe, days)]


def save_tables(backtest: Backtest, folder: Path) -> None:
    fills, equity = ["time,symbol,side,qty,price,fee,reason"], ["date,cash,equity,benchmark"]
    for table, row in table_rows(backtest.desk.ledger.recorded, backtest.desk.calendar.zone):
        if table == "fills":
            row |= {"time": row["time"].isoformat(), "qty": plain(row["qty"]), "fee": plain(row["fee"])}
            fills.append(",".join(map(str, row.values())))
        elif table == "equity":
            equity.append(",".join("" if value is None else str(value) for value in row.values()))
    folder.mkdir(parents=True, exist_ok=True)
    for name, lines in (("fills.csv", fills), ("equity.csv", equity)):
        (folder / name).write_text("\n".join(lines) + "\n", encoding="utf-8")


def trade_and_save(test: Backtest, on_day: Callable[[], object], out: Path, policy: Path) -> str:
    """Trades while a forked process writes the desk, and returns the ledger's last hash. Requires `can_fork()`.

    The files are those of `run` and `save_desk`, and `out` changes only if all goes well.
    """
    beside = next(folder for folder in (out.resolve(), *out.resolve().parents) if folder.is_dir())
    entries, documents, name = list[Entry](), list[Document](), test.desk.profile.name
    with TemporaryDirectory(prefix=".backtest-", dir=beside) as folder:
        draft = Path(folder)
        with forked_listener(partial(_write, test, draft)) as writer:

            def send(more: list[Entry], papers: list[Document], at_least: int = BATCH) -> None:
                entries.extend(more)
                documents.extend(papers)
                if len(entries) >= at_least:
                    writer.send((msgspec.json.encode(entries), documents))
                    del entries[:], documents[:]

            test.trade(on_day, send)
            send([], [], at_least=0)
            last_hash = writer.finish(partial(write_facts, test.trading))
        test.store.save(draft)
        prepare_out(out, name, policy)
        (out / profile_path(name)).parent.mkdir(exist_ok=True)
        shutil.move(draft / profile_path(name), out / profile_path(name))
        for file in filter(Path.is_file, list(draft.rglob("*"))):
            shutil.move(file, out / file.relative_to(draft))
    return last_hash


def _write(test: Backtest, folder: Path, batches: Iterable[Batch]) -> str:
    decode, recorder = msgspec.json.Decoder(list[Entry]).decode, test.recorder()
    for entries, documents in batches:
        recorder.hear(decode(entries), documents)
        test.store.save(folder)
    recorder.finish()
    test.store.save(folder)
    save_tables(test, folder)
    return test.desk.ledger.hash
