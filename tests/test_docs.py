import ast
import re
from functools import cache
from itertools import takewhile
from urllib.parse import unquote, urlsplit

from markdown_it import MarkdownIt

from tests.support.cli import ROOT, bullpen
from tests.support.strategies import DIP

GENERATED = ("commands.md", "codes.md")
PAGES = sorted([*ROOT.glob("*.md"), *(ROOT / "docs").rglob("*.md")])


@cache
def tokens(page):
    return MarkdownIt().enable("table").parse(page.read_text(encoding="utf-8"))


def links(page):
    inline = (child for token in tokens(page) for child in token.children or ())
    return [target for child in inline if (target := child.attrGet("href") or child.attrGet("src"))]


def anchors(page):
    """As GitHub makes them from the headings."""
    parsed = tokens(page)
    headings = (parsed[at + 1].content for at, token in enumerate(parsed) if token.type == "heading_open")
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def resolves(page, link):
    url = urlsplit(link)
    target = (page.parent / unquote(url.path)).resolve() if url.path else page
    return bool(url.scheme) or (target.exists() and (not url.fragment or url.fragment in anchors(target)))


def shipped_text():
    files = (path for folder in ("bot", ".github") for path in (ROOT / folder).rglob("*"))
    return "\n".join(path.read_text(encoding="utf-8") for path in files if path.suffix in (".py", ".toml", ".yml"))


def test_every_relative_link_and_anchor_resolves():
    broken = [f"{page.name}: {link}" for page in PAGES for link in links(page) if not resolves(page, link)]
    assert not broken


def first_block(page, language):
    return next(token.content for token in tokens(ROOT / page) if token.info == language)


def test_the_manuals_first_strategy_is_the_one_that_the_tests_trade():
    shown = first_block("docs/strategies.md", "python")
    assert ast.dump(ast.parse(shown).body[0]) == ast.dump(ast.parse(DIP).body[0])


def test_the_readmes_strategy_gives_the_report_that_it_shows(market, tmp_path):
    (file := tmp_path / "timing.py").write_text(first_block("README.md", "python"))
    report = (
        bullpen("backtest", file, "--data", market / "funds", "--from", "2016-01-01", "--to", "2020-12-11").ok().out
    )
    for line in first_block("README.md", "text").splitlines():
        assert line.split() in map(str.split, report.splitlines())


def test_every_command_and_option_that_a_page_shows_exists():
    pages = "\n".join(page.read_text(encoding="utf-8") for page in PAGES if page.name not in GENERATED)
    shown = set(re.findall(r"(?:^|[ `/])bullpen ([a-z][^`#&\n]*)", pages.replace("\\\n", ""), re.MULTILINE))
    assert len(shown) > 30
    for line in shown:
        described = bullpen(*takewhile(str.isalpha, line.split()), "--help").ok().out
        assert not [option for option in re.findall(r"--[\w-]+", line) if option not in described], line


def test_the_readme_lists_every_page():
    assert {f"docs/{page.name}" for page in (ROOT / "docs").glob("*.md")} <= set(links(ROOT / "README.md"))


def test_every_page_that_the_code_names_exists():
    named = set(re.findall(r"\bdocs/[\w/-]+\.md", shipped_text()))
    assert named
    assert not [name for name in named if not (ROOT / name).exists()]


def test_the_commands_page_has_each_variable_that_the_code_reads_by_name():
    read = set(re.findall(r'(?:\bsecret\(|environ(?:\.get\(|\[))"([A-Z_]+)"', shipped_text()))
    page = (ROOT / "docs/commands.md").read_text(encoding="utf-8")
    assert read
    assert not [name for name in read if f"`{name}`" not in page]
