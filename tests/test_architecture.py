"""The rules of the design that the import contracts in pyproject.toml cannot see, checked on the source."""

import ast
import re
from graphlib import TopologicalSorter

import grimp
import pytest

from tests.support.cli import ROOT

BEHIND_PORTS = ("core", "risk", "ledger", "research", "gateway", "analytics", "reports", "routines", "publish")
OUTSIDE_MODULES = {"os", "pathlib", "shutil", "tempfile", "subprocess", "socket", "http", "requests", "time", "random"}
HOST_CLOCK = {"datetime.now", "datetime.utcnow", "datetime.today", "date.today"}
ORDER_CHANGES = {"submit", "cancel", "amend", "change_order"}


def files_with(is_wanted, *packages):
    files = (file for package in packages for file in (ROOT / "bot" / package).rglob("*.py"))
    found = (file for file in files if any(map(is_wanted, ast.walk(ast.parse(file.read_bytes())))))
    return {file.relative_to(ROOT / "bot").as_posix() for file in found}


def reaches_outside(node):
    match node:
        case ast.Import(names):
            return any(each.name.partition(".")[0] in OUTSIDE_MODULES for each in names)
        case ast.ImportFrom(module):
            return module.partition(".")[0] in OUTSIDE_MODULES
        case ast.Attribute(ast.Name(owner), name):
            return f"{owner}.{name}" in HOST_CLOCK
    return isinstance(node, ast.Name) and node.id == "open" and isinstance(node.ctx, ast.Load)


def changes_an_order(node):
    return isinstance(node, ast.Attribute) and node.attr in ORDER_CHANGES


@pytest.mark.parametrize("package", BEHIND_PORTS)
def test_the_inner_packages_reach_clock_network_and_disk_only_through_ports(package):
    # The guards name these modules only to watch what a strategy's own code does with them.
    assert files_with(reaches_outside, package) - {"research/strategies/guards.py"} == set()


def test_the_adapters_are_seen_to_reach_them():
    assert {"adapters/clocks.py", "adapters/http.py", "adapters/actions.py"} <= files_with(reaches_outside, "adapters")


def test_only_the_gateway_changes_an_order():
    assert files_with(changes_an_order, ".") == {
        "gateway/orders.py",
        "gateway/probe.py",
        "adapters/brokers/binance.py",  # Its own `submit` and `cancel`.
        "simulation/drill/connection.py",  # Likewise.
        "simulation/account.py",  # On a broker in memory that it makes itself.
    }


def test_no_modules_import_each_other():
    """Imports inside functions and for annotations count too."""
    graph = grimp.build_graph("bot", cache_dir=None)
    TopologicalSorter({name: graph.find_modules_directly_imported_by(name) for name in graph.modules}).prepare()


def test_the_architecture_page_names_only_code_that_exists():
    page = (ROOT / "docs/architecture.md").read_text(encoding="utf-8")
    places = re.findall(r"(?:`(\w+)` in )?`(\w+/[\w/]+\.py)`", page)
    assert len(places) > 20
    for name, path in places:
        assert name in (ROOT / ("" if path.startswith(("bot/", "tests/")) else "bot") / path).read_text(
            encoding="utf-8"
        ), path
