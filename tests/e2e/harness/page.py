"""The page in a tab. TOPOD_TEST_SCREENSHOTS names a folder for pictures of it."""

import contextlib
import itertools
import os
import pathlib

import pytest

from .browser import Browser, Tab
from .waiting import eventually

DESKTOP, PHONE = (1280, 720), (390, 760)

# Keeps the text on the canvas, each painting of which starts by setting its scale.
RECORD_WRITING = """
const pen = CanvasRenderingContext2D.prototype, { scale, fillText } = pen;
pen.scale = function (...given) { window.written = []; scale.apply(this, given); };
pen.fillText = function (...given) { written.push(`${given[0]}`); fillText.apply(this, given); };
"""


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    with contextlib.closing(Browser(tmp_path_factory.mktemp("profile"))) as started:
        yield started


@pytest.fixture
def visit(browser, request):
    """Opens a tab. By the test's end it has thrown nothing, and fetched from the daemon alone."""
    tabs = {}

    def open_tab(daemon, fragment="", host="127.0.0.1", size=DESKTOP):
        origin = f"http://{daemon.http_address}/".replace("127.0.0.1", host)
        tab = Tab(browser, origin + fragment, *size, prelude=RECORD_WRITING)
        tabs[tab] = origin
        return tab

    yield open_tab
    for tab, origin in tabs.items():
        if folder := os.environ.get("TOPOD_TEST_SCREENSHOTS"):
            tab.send("Page.bringToFront")
            pathlib.Path(folder, f"{request.node.name}.png").write_bytes(tab.screenshot())
        tab.close()
        assert tab.events("Runtime.exceptionThrown") == []
        logged = [event["entry"] for event in tab.events("Log.entryAdded")]
        assert [entry for entry in logged if entry["source"] == "security"] == []
        fetched = [event["request"]["url"] for event in tab.events("Network.requestWillBeSent")]
        assert [url for url in fetched if not url.startswith(origin)] == []


def spot(host, local, devices=4):
    """A point near the corner of a device's cell, in the first row of a map at its largest zoom."""
    return 20 + host * (devices * 34 + 17) + local * 34 + 5, 20 + 17 + 5


def pixel(tab, x, y):
    return tab.run(f"[...$('canvas').getContext('2d').getImageData({x}, {y}, 1, 1).data]")


def cells(tab, hosts):
    return [pixel(tab, *spot(host, local)) for host in range(hosts) for local in range(4)]


def pattern(values):
    """Numbers values by their first appearance: [0, 1, 0] for [a, b, a]."""
    distinct = list(dict.fromkeys(map(str, values)))
    return [distinct.index(str(value)) for value in values]


def written(tab):
    """Each piece of text that is on the map."""
    return tab.run("window.written ?? []")


def signed(tab, sign):
    """The numbers of the cells that bear this sign."""
    return [number for number, text in itertools.pairwise(written(tab)) if text == sign]


def wait_for_writing(tab, *texts):
    eventually(lambda: set(texts) <= set(written(tab)), f"{texts} on the map")
