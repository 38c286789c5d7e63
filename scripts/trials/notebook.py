"""Runs a notebook of the API's results, and reads it in JupyterLab: trusted and not, on a phone and at a desk.

The notebook also holds a backtest's ratios equal to quantstats'.
"""

import json
import os
import re
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import click
from playwright.sync_api import expect, sync_playwright

from scripts.benchmarks.timing import BULLPEN, peer_python
from tests.site.conftest import BROWSERS, QUIET

JUPYTER = peer_python("jupyterlab").with_name("jupyter")
SET_UP = """
import bot, logging, quantstats
logging.getLogger("matplotlib").setLevel("ERROR")
from IPython.display import Markdown
data, desk = "demo/data", bot.open_desk("demo")
result = bot.backtest(data, strategy="momentum")
for prefix, returns in (("", result.returns), ("benchmark_", result.benchmark_returns)):
    stats = quantstats.stats
    for name, theirs in (("cagr", stats.cagr), ("volatility", stats.volatility), ("max_drawdown", stats.max_drawdown)):
        assert abs(result.summary[f"{prefix}{name}_pct"] - 100 * theirs(returns)) <= 0.005, name
    assert abs(result.summary[f"{prefix}sharpe"] - stats.sharpe(returns)) <= 1e-6
quantstats.reports.html(result.returns, result.benchmark_returns, output="tearsheet.html")
result.figures.notes.append("It bought at $229.19 and sold at $240.00.")
"""
WITH_DOLLARS = ['bot.ask("SYN01", "2025-04-03", data=data, settings={"agents.provider": "heuristic"})', "result"]
WITH_CHARTS = [
    "result",
    'bot.compare(data, "portfolio", vary={"agents.strategy": ["momentum", "reversal"], "agents.holdings": [3, 6]})',
    *("desk.league()", "desk.status()", "desk.score()", 'desk.results("cautious")'),
]
SHOWN = list(dict.fromkeys([*WITH_DOLLARS, *WITH_CHARTS]))
CONTROL = 'Markdown("From $5 to $6")'  # JupyterLab must typeset this one, or the other checks would prove nothing.
OFFLINE = (
    *("--LabApp.news_url=None", "--LabApp.extension_manager=readonly"),
    "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
)
MOST_CHARS, TIMEOUT_MS = 6000, 90_000


def write_notebooks(folder):
    cells = [
        {"cell_type": "code", "id": str(at), "source": source, "metadata": {}, "outputs": [], "execution_count": None}
        for at, source in enumerate([SET_UP, *SHOWN, CONTROL])
    ]
    kernel = {"kernelspec": {"name": "python3", "display_name": "Python 3"}}
    file = folder / "untrusted.ipynb"
    file.write_text(json.dumps({"nbformat": 4, "nbformat_minor": 5, "metadata": kernel, "cells": cells}))
    subprocess.run([JUPYTER, "execute", "--inplace", file], check=True)
    notebook = json.loads(file.read_text())
    for source, cell in zip(SHOWN, notebook["cells"][1:], strict=False):
        assert len("".join(cell["outputs"][-1]["data"]["text/plain"])) < MOST_CHARS, source
    notebook["metadata"]["title"] = "Trusted"  # Trust goes by content, so the two files must differ.
    (folder / "trusted.ipynb").write_text(json.dumps(notebook))
    subprocess.run([JUPYTER, "trust", folder / "trusted.ipynb"], check=True)


@contextmanager
def jupyterlab(folder):
    """Yields the server's address and its token."""
    options = ("--no-browser", "--allow-root", "--ip=127.0.0.1", "--port=0", "--log-level=ERROR", *OFFLINE)
    with subprocess.Popen([JUPYTER, "lab", *options], cwd=folder) as server:
        try:
            while not (file := next(folder.glob("home/**/jpserver-*-open.html"), None)):
                assert server.poll() is None, "JupyterLab did not start"
                time.sleep(0.2)
            about = json.loads(next(file.parent.glob("jpserver-*.json")).read_text())
            yield about["url"], about["token"]
        finally:
            server.terminate()


def check(page, is_trusted):
    *outputs, control = (page.locator(".jp-OutputArea").nth(at + 1) for at in range(len(SHOWN) + 1))
    control.locator("mjx-container").wait_for()
    assert ("jp-mod-trusted" in outputs[1].locator(".jp-RenderedHTML").get_attribute("class")) == is_trusted
    for source, output in zip(SHOWN, outputs, strict=True):
        expect(output.locator("table").first, source).to_be_visible()
        expect(output.locator("mjx-container"), source).to_have_count(0)
        if source in WITH_DOLLARS:
            assert len(re.findall(r"\$\d", output.inner_text())) > 1, source
        if source in WITH_CHARTS:
            expect(output.locator("img"), source).to_be_visible()
            assert output.locator("img").evaluate("(chart) => chart.naturalWidth > 0 && chart.width < innerWidth"), (
                source
            )


@click.command(help=__doc__)
@click.option("--screenshots", type=click.Path(file_okay=False, path_type=Path), help="A folder to save them in.")
def main(screenshots):
    chromium = next(filter(None, map(shutil.which, BROWSERS)), None) or sys.exit("There is no chromium on the PATH.")
    with TemporaryDirectory() as name, sync_playwright() as playwright:
        folder = Path(name)
        (folder / "home").mkdir()
        for variable in ("JUPYTER_DATA_DIR", "JUPYTER_CONFIG_DIR", "IPYTHONDIR"):
            os.environ[variable] = str(folder / "home" / variable)
        os.environ["PATH"] = f"{JUPYTER.parent}{os.pathsep}{os.environ['PATH']}"
        subprocess.run([*BULLPEN, "demo", "--out", folder / "demo", "--shadows", "10"], check=True, capture_output=True)
        write_notebooks(folder)
        with jupyterlab(folder) as (address, token):
            browser = playwright.chromium.launch(executable_path=chromium, args=QUIET)
            for trust, width in (("untrusted", 390), ("untrusted", 1280), ("trusted", 390), ("trusted", 1280)):
                # JupyterLab draws only the cells that are in view, so the window is as tall as the notebook.
                with browser.new_page(viewport={"width": width, "height": 12_000}) as page:
                    page.set_default_timeout(TIMEOUT_MS)
                    page.goto(f"{address}doc/tree/{trust}.ipynb?token={token}")
                    try:
                        check(page, trust == "trusted")
                    finally:
                        if screenshots:
                            page.screenshot(path=screenshots / f"{trust}-{width}.png")
                print(f"{len(SHOWN)} results are shown well at {width} px, {trust}.")


if __name__ == "__main__":
    main(prog_name="scripts/try-notebook")
