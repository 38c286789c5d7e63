"""The weekly chart as a PNG, since Telegram shows no SVG. A plotting library would slow every wake-up's install."""

import struct
import zlib
from itertools import pairwise
from math import ceil, floor

from msgspec import Struct

WIDTH, HEIGHT, LEFT, MARGIN = 960, 540, 130, 40
LEGEND = ("🟦", "🟧")  # The colours of the first and the second line.
_PALETTE = bytes.fromhex("ffffff e4e7eb 667085 1d6fe0 f08c1a")
_GRID, _INK, _FIRST_LINE = 1, 2, 3
# A digit is drawn from seven bars, each given by its corners on a grid of one by two.
_BARS = {
    "t": (0, 0, 1, 0), "m": (0, 1, 1, 1), "b": (0, 2, 1, 2),
    "q": (0, 0, 0, 1), "p": (1, 0, 1, 1), "z": (0, 1, 0, 2), "x": (1, 1, 1, 2),
    "|": (0.5, 0.5, 0.5, 1.5), ".": (0.5, 2, 0.5, 2), "/": (0, 2, 1, 0), "'": (0, 0.1, 0, 0.3), ",": (1, 1.7, 1, 1.9),
}  # fmt: skip
_DIGITS = ["tbqpzx", "px", "tmbpz", "tmbpx", "mqpx", "tmbqx", "tmbqzx", "tpx", "tmbqpzx", "tmbqpx"]
_GLYPHS = dict(zip("0123456789", _DIGITS, strict=True)) | {"-": "m", "+": "m|", ".": ".", "%": "/',"}


class Sketch(Struct, frozen=True):
    lines: list[list[float]]  # One or two series of gains in percent, each with at least two evenly spaced points.


def png(chart: Sketch) -> bytes:
    low, high = min(map(min, chart.lines)), max(map(max, chart.lines))
    step = next(n * 10.0**power for power in range(-1, 9) for n in (1, 2, 5) if n * 10.0**power * 5 >= high - low)
    first, last = floor(low / step), max(ceil(high / step), floor(low / step) + 1)
    canvas = _Canvas()

    def y_of(value: float) -> float:
        return HEIGHT - MARGIN - (value / step - first) / (last - first) * (HEIGHT - 2 * MARGIN)

    for tick in (each * step for each in range(first, last + 1)):
        canvas.line(LEFT, y_of(tick), WIDTH - MARGIN, y_of(tick), _GRID if tick else _INK, 2)
        canvas.label(f"{tick:+g}%" if tick else "0%", LEFT - 12, y_of(tick))
    for number, values in reversed(list(enumerate(chart.lines))):
        gap = (WIDTH - MARGIN - LEFT) / (len(values) - 1)
        for start, end in pairwise((LEFT + at * gap, y_of(value)) for at, value in enumerate(values)):
            canvas.line(*start, *end, _FIRST_LINE + number, 6)
    return canvas.png()


class _Canvas:
    def __init__(self) -> None:
        self._rows = [bytearray(WIDTH) for _ in range(HEIGHT)]

    def line(self, x0: float, y0: float, x1: float, y1: float, colour: int, width: int) -> None:
        steps, dab = ceil(max(abs(x1 - x0), abs(y1 - y0), 1)), bytes([colour]) * width
        for at in range(steps + 1):
            x, y = (round(a + (b - a) * at / steps) - width // 2 for a, b in ((x0, x1), (y0, y1)))
            for row in self._rows[y : y + width] if x >= 0 else ():
                row[x : x + width] = dab

    def label(self, text: str, right: float, middle: float, size: int = 11) -> None:
        for at, char in enumerate(text, -len(text)):
            x, y = right + at * size * 1.7, middle - size
            for x0, y0, x1, y1 in (_BARS[bar] for bar in _GLYPHS.get(char, "")):
                self.line(x + x0 * size, y + y0 * size, x + x1 * size, y + y1 * size, _INK, 3)

    def png(self) -> bytes:
        chunks = (
            # The image has one byte a pixel, an index into the palette.
            b"IHDR" + struct.pack(">IIBBBBB", WIDTH, HEIGHT, 8, 3, 0, 0, 0),
            b"PLTE" + _PALETTE,
            b"IDAT" + zlib.compress(b"".join(b"\0" + row for row in self._rows)),
            b"IEND",
        )
        framed = (struct.pack(">I", len(each) - 4) + each + struct.pack(">I", zlib.crc32(each)) for each in chunks)
        return b"\x89PNG\r\n\x1a\n" + b"".join(framed)
