import shutil
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.support import cli
from tests.support.live_desk import LiveDesk
from tests.support.proxy import Proxy
from tests.support.site_desks import troubled_week

BROWSERS = ("chromium", "chromium-browser")
QUIET = ("--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic")


@dataclass
class Built:
    desk: Path
    out: Path

    def text(self, path):
        return (self.out / path).read_text("utf-8")


@pytest.fixture(scope="session")
def build(tmp_path_factory):
    def build(desk):
        out = tmp_path_factory.mktemp("site")
        cli.bullpen("site", "--desk", desk, "--out", out).ok()
        return Built(desk, out)

    return build


@pytest.fixture(scope="session")
def empty(build, tmp_path_factory):
    return build(cli.new_desk(tmp_path_factory.mktemp("empty"), "PAUSED"))


@pytest.fixture(scope="session")
def demo(tmp_path_factory):
    desk = tmp_path_factory.mktemp("demo")
    return Built(desk, Path(cli.bullpen("demo", "--out", desk, "--shadows", 10, "--json").ok().json["site"]).parent)


@pytest.fixture(scope="session")
def troubled(build, tmp_path_factory):
    with Proxy() as proxy, pytest.MonkeyPatch.context() as patch:
        proxy.route(patch)
        desk = LiveDesk(tmp_path_factory.mktemp("troubled"), proxy, rising=("AAPL", "BRK.B", "MSFT"), remote=False)
        troubled_week(desk)
    return build(desk.owner)


@pytest.fixture(scope="module")
def browser():
    if not (chromium := next(filter(None, map(shutil.which, BROWSERS)), None)):
        pytest.skip("there is no chromium on the PATH, so the dashboard was not tried in a browser")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=QUIET)


@pytest.fixture
def page(browser):
    """A test fails if its page logs anything, or asks for more than the document itself."""
    faults = []

    def on_request(request):
        if not (request.is_navigation_request() or request.url.startswith("data:")):
            faults.append(request.url)

    with browser.new_context() as context:
        page = context.new_page()
        page.on("console", lambda message: faults.append(message.text))
        page.on("pageerror", faults.append)
        page.on("request", on_request)
        page.faults = faults
        yield page
    assert not faults
