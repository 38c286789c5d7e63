import re
from pathlib import Path

import click

from bot.app.desks import open_desk
from bot.cli import options
from bot.cli.output import Result
from bot.core.documents import MAX_BYTES, read_document
from bot.core.errors import BadInput, Problem
from bot.core.evidence import Packet, digest
from bot.core.grounding import ungrounded, unknown_sources, wrong_figures
from bot.core.paths import profile_path
from bot.core.plan import Plan


@click.group()
def research() -> None:
    """Validate or append a research packet."""


@research.command()
@click.argument("file", type=options.FILE, required=False)
@click.option("--profile", metavar="NAME", help="With no FILE, check this profile's latest packet and plan.")
@options.desk_command
def validate(root: Path, file: Path | None, profile: str | None) -> Result:
    """Check a packet or a plan against its schema, and a packet's claims against its sources."""
    if not file and not profile:
        raise BadInput("Give a FILE, or --profile to check that profile's latest packet and plan.")
    files = [file] if file else _latest(root / profile_path(open_desk(root, profile or "", fetch=False).profile.name))
    papers = {str(each): _read(each) for each in files}
    documents = [{"file": name, "kind": type(p).__name__.lower(), "sha256": digest(p)} for name, p in papers.items()]
    lines = [f"{each['file']} is a valid {each['kind']}, with the hash {each['sha256']}." for each in documents]
    return Result({"documents": documents}, lines or ["There is no packet yet."])


@research.command()
@click.argument("file", type=options.FILE)
@options.profile
@options.desk_command
def append(root: Path, file: Path, profile: str) -> Result:
    """Store a packet as its day's latest. A plan that was made from an earlier one can then buy nothing."""
    desk, packet = open_desk(root, profile), _read(file)
    if not isinstance(packet, Packet):
        raise BadInput(Problem(str(file), 0, "this is a plan, not a packet"))
    try:
        wanted = (desk.profile.name, desk.plan_store.next_id(options.day(packet.id[:10])))
    except ValueError as error:
        raise BadInput(Problem(str(file), 0, f"id: {error}")) from None
    if (packet.profile, packet.id) != wanted:
        cause = f"the packet is {packet.id} of {packet.profile}"
        raise BadInput(Problem(str(file), 0, cause, f"The next one of {wanted[0]} must have the id {wanted[1]}."))
    desk.plan_store.save(packet, None)
    desk.store.commit(f"{desk.profile.name}: append packet {packet.id}")
    return Result({"id": packet.id, "sha256": digest(packet)}, [f"Stored packet {packet.id}: {digest(packet)}"])


def _latest(home: Path) -> list[Path]:
    packets = sorted(home.glob("packets/*.json"), key=lambda path: (path.name[:10], len(path.name), path.name))[-1:]
    return [*packets, *(plan for packet in packets if (plan := home / "plans" / packet.name).is_file())]


def _read(file: Path) -> Packet | Plan:
    with file.open("rb") as stream:
        content = stream.read(MAX_BYTES + 1)
    if re.search(rb'"(intents|packet_sha256)"\s*:', content):
        return read_document(Plan, content, str(file))
    packet = read_document(Packet, content, str(file))
    faults = []
    for study in packet.studies:
        own = {source.sha256() for source in study.sources}
        faults += [f"{study.symbol} cites {name}, which it does not hold" for name in unknown_sources(study, own)]
        faults += wrong_figures(study)
        faults += ungrounded(study) if study.assessment and study.assessment.rating == "candidate" else []
    if faults:
        raise BadInput(Problem(str(file), 0, fault, "A buy that rests on it would be refused.") for fault in faults)
    return packet
