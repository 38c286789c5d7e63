"""The default install, from the pinned requirements, in a fresh environment that holds nothing else."""

import sys
from pathlib import Path

from scripts.benchmarks.timing import Row, timed

ROOT = Path(__file__).parents[2]
PEER_MB, PEER_PACKAGES = 337, 109


def measure(market: Path | None, scratch: Path, repeats: int) -> list[Row]:
    timed([sys.executable, "-m", "venv", "--without-pip", scratch])
    pip = [sys.executable, "-m", "pip", "--python", scratch / "bin/python"]
    timed([*pip, "install", "--constraint", ROOT / "requirements.txt", ROOT], {"PYTHONPATH": ""})
    (packages,) = scratch.glob("lib/*/site-packages")
    sizes = {file: file.stat().st_size / 1e6 for file in packages.rglob("*") if file.is_file()}
    shipped = sum(size for file, size in sizes.items() if file.suffix != ".pyc")
    count = len(list(packages.glob("*.dist-info")))
    return [
        Row(
            "default install, size without bytecode",
            f"{shipped:.0f} MB ({sum(sizes.values()):.0f} MB with it)",
            f"TradingAgents {PEER_MB} MB (recorded)",
            "half",
            shipped <= PEER_MB / 2,
        ),
        Row(
            "default install, packages",
            str(count),
            f"TradingAgents {PEER_PACKAGES} (recorded)",
            "half",
            count <= PEER_PACKAGES / 2,
        ),
    ]
