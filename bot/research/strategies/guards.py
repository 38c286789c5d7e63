"""Keeps a strategy's file from resting on what a backtest has and a scheduled run lacks.

The same guards hold in both. They catch mistakes, and are no sandbox.
"""

import ast
import os
import random
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, lru_cache
from pathlib import Path
from threading import local
from types import CodeType, FrameType
from typing import Any, NamedTuple, NoReturn

import numpy as np

from bot.research.strategies.declared import imports_in

_GENERATORS = {"seed", "default_rng", "RandomState", "Random", "SystemRandom", "SeedSequence", "PCG64", "MT19937"}
_CLOCKS = {"today", "now", "utcnow"}
_PRINTERS = {"print", "debug", "info", "warning"}
_MUTATORS = {"append", "appendleft", "add", "extend", "insert", "pop", "remove", "discard", "setdefault", "update"}
_BULLPEN = str(Path(__file__).parents[2]) + os.sep
_SYSTEM = (str(Path(os.__file__).parent), "/dev/", "/etc/", "/proc/", "/sys/", "/usr/lib/", "/usr/share/", "/System/")
SEED_IT = "Give it a seed, as in np.random.default_rng(market.day.toordinal())."
_running = local()  # While a strategy runs in this thread: its `file`, and the paths that it has `written`.


class Refused(BaseException):
    """Holds a cause and a remedy. It is no Exception, so that a strategy's `except Exception` cannot swallow it."""


class GuardedCode(NamedTuple):
    code: CodeType
    packages: frozenset[str]  # The modules that it imports from beyond the standard library and numpy.
    uses_random: bool
    changed_globals: dict[str, int]  # The globals that its functions may change for a later call, each with a line.


@lru_cache(16)
def compile_guarded(source: bytes, file: str, history: int) -> GuardedCode:
    """Compiles a strategy with its guards. To run, the code needs `__window__` and `__refuse__` among its globals."""
    tree = ast.parse(source, file)
    words = {_name(node) for node in ast.walk(tree)} | imports_in(tree, standard=True).keys()
    # A seeded generator among the globals would make a copy that keeps them answer differently, with nothing wrong.
    changed, packages = {} if words & _GENERATORS else _changed_globals(tree), frozenset(imports_in(tree))
    _add_guards(tree, history)
    uses_random = "random" in words or b"numpy.random" in source
    return GuardedCode(compile(tree, file, "exec", dont_inherit=True), packages, uses_random, changed)


def _name(node: ast.AST) -> str:
    """The last name in `a.b.c`."""
    return getattr(node, "id", None) or getattr(node, "attr", None) or getattr(node, "name", None) or ""


def _add_guards(tree: ast.Module, history: int) -> None:
    nodes: list[ast.AST] = [tree]
    is_seeded_later = any(isinstance(n, ast.Call) and _name(n.func) == "seed" and n.args for n in ast.walk(tree))
    for node in nodes:  # The list grows as it is read, since a long formula is too deep for recursion.
        if isinstance(node, ast.FunctionDef) and any("jit" in ast.unparse(each) for each in node.decorator_list):
            continue  # A function that numba compiles gets no guards, since numba could not compile them.
        if isinstance(node, ast.Call) and _name(node.func) in _PRINTERS:
            continue
        nodes += ast.iter_child_nodes(node)
        if isinstance(node, ast.Subscript) and isinstance(node.ctx, ast.Load) and _may_exceed(node.slice, history):
            node.value = _call("__window__", node.value, node.value)
        elif isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute) and node.func.attr == "tail":
            node.func.value = _call("__window__", node, node.func.value)
        elif isinstance(node, ast.Call) and (fault := _fault_of(node, is_seeded_later)):
            node.func = _call("__refuse__", node, *(ast.copy_location(ast.Constant(text), node) for text in fault))


def _call(name: str, place: ast.expr, *arguments: ast.expr) -> ast.Call:
    return ast.copy_location(ast.Call(ast.copy_location(ast.Name(name, ast.Load()), place), [*arguments], []), place)


def _may_exceed(index: ast.expr, history: int) -> bool:
    rows = index.elts[0] if isinstance(index, ast.Tuple) and index.elts else index
    match rows.lower if isinstance(rows, ast.Slice) else None:
        case None | ast.Constant():
            return False
        case ast.UnaryOp(operand=ast.Constant(value=int(days))):
            return days > history
    return True


def _fault_of(call: ast.Call, is_seeded_later: bool) -> tuple[str, str] | None:
    name = _name(call.func)
    if name in _GENERATORS and not (call.args or call.keywords or is_seeded_later):
        return f"{name}() has no seed, so each run would decide differently", SEED_IT
    if name in _CLOCKS and isinstance(call.func, ast.Attribute):
        return f"{name}() reads this computer's clock, which a backtest does not turn back", "Use market.day."
    return None


def _changed_globals(tree: ast.Module) -> dict[str, int]:
    """Finds what a call may change for the next: globals, default arguments and `self`. Extra names cost only time."""
    functions = [node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef)]
    inside = [node for function in functions for node in ast.walk(function)]
    own = {id(node) for node in inside}
    lasting = {"self", "cls", *map(_name, tree.body)}
    lasting |= {node.id for node in ast.walk(tree) if isinstance(node, ast.Name) and id(node) not in own}
    lasting |= {
        arg.arg for each in functions if each.args.defaults for arg in each.args.args[-len(each.args.defaults) :]
    }
    changed: dict[str, int] = {}
    for node in inside:
        if isinstance(node, ast.Global | ast.Nonlocal):
            changed |= dict.fromkeys(node.names, node.lineno)
        elif isinstance(node, ast.Call) and _name(node.func) == "next" and node.args:
            changed |= dict.fromkeys(lasting & {_name(node.args[0])}, node.lineno)
        elif isinstance(node, ast.Attribute | ast.Subscript) and (
            not isinstance(node.ctx, ast.Load) or _name(node) in _MUTATORS
        ):
            root = node.value
            while isinstance(root, ast.Attribute | ast.Subscript):
                root = root.value
            if isinstance(root, ast.Name) and root.id in lasting:
                changed.setdefault(root.id, node.lineno)
    return changed


def refuse(cause: str, remedy: str) -> NoReturn:
    raise Refused(cause, remedy)


class Window:
    """Wraps the `x` of `x[-n:]` or `x.tail(n)`, to refuse a window longer than HISTORY, which numpy would shorten."""

    __slots__ = ("_history", "_of", "_shape")

    def __init__(self, history: int, shape: tuple[int, ...], of: Any) -> None:
        self._history, self._shape, self._of = history, shape, of

    def __getitem__(self, index: Any) -> Any:
        start = (index[0] if type(index) is tuple else index).start
        if isinstance(start, int | np.integer) and -start > self._history:
            self._check(-int(start))
        return self._of[index]

    def tail(self, *args: Any, **named: Any) -> Any:
        if isinstance(days := args[0] if args else named.get("n"), int) and days > self._history:
            self._check(days)
        return self._of.tail(*args, **named)

    def _check(self, days: int) -> None:
        """Refuses too long a window, but only on an array with about a row for each day. A list may be cut freely."""
        rows = getattr(getattr(self._of, "obj", self._of), "shape", ())[:1]  # `obj` is the frame behind `iloc`.
        if rows and rows[0] != self._shape[1] and self._shape[0] / 2 <= rows[0] <= self._shape[0]:
            cause = f"it takes the last {days} days, but HISTORY is {self._history}"
            refuse(cause, f"Declare HISTORY = {days} or more at the top of the file.")


@contextmanager
def generators_restored() -> Iterator[None]:
    python, numpy = random.getstate(), np.random.get_state()
    try:
        yield
    finally:
        random.setstate(python)
        np.random.set_state(numpy)


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seeds the global generators, from which scikit-learn, scipy and pandas draw too when they are given no seed."""
    with generators_restored():
        random.seed(seed)
        np.random.seed(seed)
        yield


@contextmanager
def no_other_files(file: str) -> Iterator[None]:
    _listen_for_files()
    _running.file, _running.written = file, set()
    try:
        yield
    finally:
        _running.file = ""


@cache
def _listen_for_files() -> None:
    sys.addaudithook(_on_audit)  # Python never removes a hook, so it is added once.


def _on_audit(event: str, arguments: tuple[Any, ...]) -> None:
    if event != "open" or not getattr(_running, "file", "") or isinstance(arguments[0], int):
        return
    path, flags = Path(os.fsdecode(arguments[0])).absolute(), arguments[2]
    if flags & (os.O_TRUNC | os.O_EXCL):
        _running.written.add(path)
    if flags & os.O_WRONLY or path in _running.written or not path.is_file():
        return
    is_installed = str(path).startswith(_SYSTEM) or not {"site-packages", "dist-packages"}.isdisjoint(path.parts)
    # A strategy may read its own file, as Python does to quote a line in a warning.
    is_own = path == Path(_running.file).absolute()
    if not is_installed and not is_own and _is_for_strategy(sys._getframe(1)):
        remedy = "Put dated values in policy/series/ for market.series, and what it must remember in market.state."
        refuse(f"it reads the file {path.name}, which a scheduled run does not have", remedy)


def _is_for_strategy(frame: FrameType | None) -> bool:
    """Whether the strategy itself opens the file, and not an import or Bullpen's own code for the market."""
    while frame and (name := frame.f_code.co_filename) != _running.file:
        if name.startswith((_BULLPEN, "<frozen importlib")):
            return False
        frame = frame.f_back
    return True
