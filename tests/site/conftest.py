import shutil
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from unittest.mock import patch

import jinja2
import pytest

from tests.support import cli
from tests.support.live_desk import LiveDesk
from tests.support.proxy import Proxy
from tests.support.site_desks import eventful_days, troubled_week, weeks_of_faults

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
    compiled, compile_once = {}, jinja2.Environment.compile

    def compile_template(environment, source, *names):
        """Compiling the templates is most of a small site's cost."""
        if source not in compiled:
            compiled[source] = compile_once(environment, source, *names)
        return compiled[source]

    def build(desk):
        out = tmp_path_factory.mktemp("site")
        with patch.object(jinja2.Environment, "compile", compile_template):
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


def _sites_of(story, folder, build):
    """A site for each moment that the story names, built from a copy of the desk as it stood then."""
    with Proxy() as proxy, pytest.MonkeyPatch.context() as patch:
        proxy.route(patch)
        return {name: build(shutil.copytree(live.owner, folder / name)) for name, live in story(folder, proxy)}


@pytest.fixture(scope="session")
def faults(build, tmp_path_factory):
    return _sites_of(weeks_of_faults, tmp_path_factory.mktemp("faults"), build)


@pytest.fixture(scope="session")
def eventful(build, tmp_path_factory):
    return _sites_of(eventful_days, tmp_path_factory.mktemp("eventful"), build)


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

    with browser.new_context(has_touch=True) as context:
        page = context.new_page()
        page.on("console", lambda message: faults.append(message.text))
        page.on("pageerror", faults.append)
        page.on("request", on_request)
        page.faults = faults
        yield page
    assert not faults


class Reader:
    def __init__(self, page):
        self.page = page

    def open(self, built, path):
        """The page's visible text, on one line."""
        self.page.goto(f"{built.out.as_uri()}/{path if path == 'index.html' else f'cautious/{path}'}")
        return self.text()

    def follow(self, name, **how):
        with self.page.expect_navigation():
            self.page.get_by_role("link", name=name, **how).first.click()
        return self.text()

    def text(self, selector="body"):
        assert self.page.evaluate("document.documentElement.scrollWidth <= innerWidth"), "The page overflows."
        return " ".join(self.page.locator(selector).first.inner_text().split())

    def texts(self, selector):
        return [" ".join(each.split()) for each in self.page.locator(selector).all_inner_texts()]


@pytest.fixture(params=[390, 1280], ids=["phone", "desktop"])
def reader(request, page):
    page.set_viewport_size({"width": request.param, "height": 800})
    page.clock.set_fixed_time(datetime(2026, 3, 2, tzinfo=UTC))  # So that no site is out of date by itself.
    return Reader(page)
