"""Headless Chromium, driven over its DevTools pipe, which needs no driver and opens no port."""

import base64
import itertools
import json
import os
import select
import subprocess

from .paths import clean_environment, tool
from .waiting import PATIENCE, eventually

FLAGS = [
    "--headless",
    "--remote-debugging-pipe",
    "--disable-gpu",
    "--disable-quic",
    "--disable-dev-shm-usage",
    "--no-first-run",
    "--no-proxy-server",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    # The first stands for a daemon on another machine. No other name is looked up.
    "--host-resolver-rules=MAP topod.test 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


class Browser:
    def __init__(self, profile):
        as_root = ["--no-sandbox"] if os.geteuid() == 0 else []
        command = [tool("chromium"), *FLAGS, *as_root, f"--user-data-dir={profile}"]
        self.process = subprocess.Popen(
            # It reads commands from descriptor 3, and answers on 4.
            ["sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1', "sh", *command],
            env=clean_environment(),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            bufsize=0,
        )
        self.events = []
        self._ids = itertools.count(1)
        self._unread = b""

    def _read(self):
        while b"\0" not in self._unread:
            assert select.select([self.process.stdout], [], [], PATIENCE)[0], "Chromium is silent"
            piece = self.process.stdout.read(1 << 20)
            assert piece, "Chromium has exited"
            self._unread += piece
        message, self._unread = self._unread.split(b"\0", 1)
        return json.loads(message)

    def send(self, method, session=None, **params):
        command = {"id": next(self._ids), "method": method, "params": params}
        if session:
            command["sessionId"] = session
        self.process.stdin.write(json.dumps(command).encode() + b"\0")
        while (message := self._read()).get("id") != command["id"]:
            self.events.append(message)
        assert "result" in message, message
        return message["result"]

    def close(self):
        with self.process:
            self.process.terminate()


class Tab:
    def __init__(self, browser, url, width=1280, height=720, prelude=""):
        """`prelude` is a script to run before the page's own."""
        self.browser = browser
        self.target = browser.send("Target.createTarget", url="about:blank")["targetId"]
        attached = browser.send("Target.attachToTarget", targetId=self.target, flatten=True)
        self.session = attached["sessionId"]
        for domain in ("Runtime", "Log", "Network", "Page"):
            self.send(f"{domain}.enable")
        size = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
        self.send("Emulation.setDeviceMetricsOverride", **size)
        self.send("Page.addScriptToEvaluateOnNewDocument", source=prelude)
        self.send("Page.navigate", url=url)

    def send(self, method, **params):
        return self.browser.send(method, self.session, **params)

    def run(self, script):
        """The value of a JavaScript expression, in which $ is document.querySelector."""
        script = f"(($) => ({script}))((selector) => document.querySelector(selector))"
        done = self.send(
            "Runtime.evaluate", expression=script, returnByValue=True, awaitPromise=True
        )
        assert "exceptionDetails" not in done, done
        return done["result"].get("value")

    def text(self, selector):
        """What a user can read in an element: nothing, if it is absent or hidden."""
        found = f"$({json.dumps(selector)})"
        return self.run(f"{found}?.checkVisibility() ? {found}.innerText : ''")

    def wait_for(self, selector, words):
        eventually(lambda: words in self.text(selector), f"{words!r} in {selector}")

    def box(self, selector):
        return self.run(f"$({json.dumps(selector)}).getBoundingClientRect().toJSON()")

    def click_at(self, x, y):
        for kind in ("mousePressed", "mouseReleased"):
            self.send("Input.dispatchMouseEvent", type=kind, x=x, y=y, button="left", clickCount=1)

    def click(self, selector):
        self.run(f"$({json.dumps(selector)}).scrollIntoView({{block: 'nearest'}})")
        box = self.box(selector)
        self.click_at(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)

    def enter(self, selector, text):
        """Types `text` over what a field holds, and presses Enter."""
        self.run(f"[$({json.dumps(selector)})].map((field) => [field.focus(), field.select()])")
        self.send("Input.insertText", text=text)
        self.send("Input.dispatchKeyEvent", type="keyDown", key="Enter", text="\r")

    def press(self, key, held=False):
        self.send("Input.dispatchKeyEvent", type="rawKeyDown", key=key, autoRepeat=held)
        if not held:
            self.send("Input.dispatchKeyEvent", type="keyUp", key=key)

    def events(self, method):
        mine = (each for each in self.browser.events if each.get("sessionId") == self.session)
        return [each["params"] for each in mine if each.get("method") == method]

    def screenshot(self):
        return base64.b64decode(self.send("Page.captureScreenshot")["data"])

    def close(self):
        self.browser.send("Target.closeTarget", targetId=self.target)
