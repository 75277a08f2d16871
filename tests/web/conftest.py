import json
import sys
from types import SimpleNamespace

import pytest

from tests.postgres import Postgres
from tests.servers import page_address, running, wait_until
from tests.web.browser import Api, chromium, tab
from tests.web.marked_demo import MARKUP


@pytest.fixture(scope="package")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture(scope="package")
def postgres():
    with Postgres() as server:
        yield server


@pytest.fixture(scope="package")
def demo(browser, tmp_path_factory):
    """It has run to its end, watched in the Live view. Tests leave its log and its site file as they found them."""
    folder = tmp_path_factory.mktemp("demo")
    log, events = folder / "log", folder / "events"
    arguments = "demo", "--dir", folder / "demo", "--json", "--stay", "--speed", 12
    program = [sys.executable, "-m", "tests.web.marked_demo"]
    with events.open("w") as output, running(log, *arguments, program=program, stdout=output) as process:
        url = page_address(log)
        with tab(browser, url) as page:
            watched = _watch(page)
        wait_until(lambda: "The page stays at" in log.read_text(), 480)
        yield SimpleNamespace(
            url=url,
            api=Api(url),
            site=folder / "demo/site.toml",
            watched=watched,
            published=lambda: [json.loads(line) for line in events.read_text().split("\n")[:-1]],
        )
    assert process.returncode == 0 and "Traceback" not in log.read_text(), log.read_text()


def _watch(page):
    """What the Live view held at one moment while the marked ship passed."""
    page.goto("/")
    return page.wait_for_function(
        """name => {
            const texts = (selector) => [...document.querySelectorAll(selector)].map((item) => item.textContent);
            const box = [...document.querySelectorAll(".box.ais")].find((box) => box.textContent.includes(name));
            const [picture, closeUp] = [".stage > img", ".close-up img"].map((one) => document.querySelector(one));
            const place = (item) => item.getBoundingClientRect().toJSON();
            return box?.offsetWidth > 120 && closeUp?.naturalWidth && picture.naturalWidth && {
                label: box.textContent, box: place(box), picture: place(picture),
                by_ais: [...document.querySelectorAll(".box.heard")].map(place),
                plan: texts(".plan .ship"), items: texts(".item"), injected: texts("img[src=X]"),
            };
        }""",
        arg=MARKUP,
        polling=100,
        timeout=300_000,
    ).json_value()


@pytest.fixture
def page(browser, demo):
    with tab(browser, demo.url) as page:
        yield page


@pytest.fixture
def ships(demo):
    """The demo's passages: `marked`, whose name is markup; `stranger`; `returned`, named by its looks; its `earlier`
    one; and another that is `linked`."""
    passages = demo.api.get("passages")["passages"][::-1]

    def find(wanted):
        return next(event for event in passages if wanted(event["identity"]))

    returned = find(lambda ship: ship["source"] == "appearance")
    vessel = returned["identity"]["vessel"]
    return SimpleNamespace(
        marked=find(lambda ship: ship["name"] == MARKUP),
        stranger=find(lambda ship: ship["source"] == "none" and ship["vessel"]),
        returned=returned,
        earlier=find(lambda ship: ship["source"] == "ais" and ship["vessel"] == vessel),
        linked=find(lambda ship: ship["source"] == "ais" and ship["vessel"] != vessel and ship["name"] != MARKUP),
    )
