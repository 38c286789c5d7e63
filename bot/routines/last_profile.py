"""A copy of a profile's file as it last read without a mistake, so that a typo in it cannot stop the exits."""

from bot.core.documents import read_document
from bot.core.paths import profile_path
from bot.core.policy import Profile, ProfileFile
from bot.core.ports import Store


def keep_profile(store: Store, profile: Profile) -> None:
    content = profile.file.model_dump_json(indent=1, exclude={"agents"}).encode() + b"\n"
    if store.read(path := _path(profile.name)) != content:
        store.write(path, content)


def last_profile(store: Store, name: str) -> ProfileFile | None:
    """Not the owner's word, so nothing may be bought on it."""
    content = store.read(_path(name))
    return read_document(ProfileFile, content, _path(name)) if content else None


def _path(name: str) -> str:
    return profile_path(name, "last-profile.json")
