"""Reads a file as bytes or as lines of text, within a size limit."""

import json
from pathlib import Path

from bot.core.errors import BadInput, Problem

MEGABYTE = 1_000_000


def read_lines(path: Path, label: str, max_bytes: int, max_lines: int) -> list[str]:
    """The lines as an editor numbers them. The last is empty when the file ends with a line break."""
    text = _decode(read_bytes(path, label, max_bytes), label)
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    lines = text.split("\n", max_lines)
    if len(lines) > max_lines and lines[-1]:
        raise BadInput(Problem(label, 0, f"the file has over {max_lines:,} lines", "Remove what is not needed."))
    if lines[0].startswith("```"):  # The text was pasted from a chat with its Markdown code fence, which is dropped.
        last = max(index for index, line in enumerate(lines) if line.strip())
        lines[0], lines[last] = "", lines[last].strip().removesuffix("```")
    return lines


def read_bytes(path: Path, label: str, max_bytes: int) -> bytes:
    try:
        if not path.is_file():  # This test also keeps a pipe or a device from being opened.
            cause = "this is not a file" if path.exists() else "the file is missing"
            raise BadInput(Problem(label, 0, cause, "Check its name and its folder."))
        if path.stat().st_size > max_bytes:
            raise BadInput(Problem(label, 0, f"the file is over {max_bytes:,} bytes", "Remove what is not needed."))
        return path.read_bytes()
    except OSError as error:
        raise BadInput(Problem(label, 0, f"the file cannot be read ({error.strerror})", "Check its rights.")) from None


def _decode(content: bytes, label: str) -> str:
    try:
        return content.decode(json.detect_encoding(content))
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        remedy = 'Save it as UTF-8 text (in a spreadsheet: "CSV UTF-8").'
        raise BadInput(Problem(label, line, "this is not UTF-8 text", remedy)) from None
