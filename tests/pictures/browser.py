"""Drives headless Chromium over a pipe, with its DevTools protocol. It opens no socket."""

import base64
import contextlib
import json
import os
import select
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

CHROMIUM = shutil.which("chromium") or shutil.which("google-chrome")
PATIENCE_S = 120
FLAGS = (
    "--headless",
    "--remote-debugging-pipe",
    "--no-sandbox",  # which root cannot have
    "--no-first-run",
    "--disable-gpu",
    "--disable-dev-shm-usage",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-default-apps",
    "--disable-domain-reliability",
    "--disable-extensions",
    "--disable-sync",
    "--disable-breakpad",
    "--no-pings",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND",
    "--hide-scrollbars",
)
NEXT_FRAME = "new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))"


class Browser:
    def __init__(self):
        self._profile = tempfile.TemporaryDirectory(
            prefix="hangar-browser-", ignore_cleanup_errors=True
        )
        # Chromium takes commands on descriptor 3, and answers on 4.
        redirect = 'exec "$@" 3<&0 4>&1 </dev/null >/dev/null'
        home = self._profile.name
        self._process = subprocess.Popen(
            [
                "sh",
                "-c",
                redirect,
                "sh",
                CHROMIUM,
                *FLAGS,
                f"--user-data-dir={home}",
                "about:blank",
            ],
            env={"PATH": os.environ["PATH"], "HOME": home, "TMPDIR": home},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        self._unread, self._calls, self._session, self.events = b"", 0, None, []
        try:
            target = self.call("Target.createTarget", url="about:blank")
            self._session = self.call("Target.attachToTarget", flatten=True, **target)["sessionId"]
            for domain in "Page", "Runtime", "Log", "Network":
                self.call(f"{domain}.enable")
        except BaseException:
            self.close()
            raise

    def close(self):
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.communicate()
        self._profile.cleanup()

    def _receive(self) -> dict:
        while b"\0" not in self._unread:
            ready = select.select([self._process.stdout], [], [], PATIENCE_S)[0]
            more = ready and os.read(self._process.stdout.fileno(), 1 << 20)
            assert more, "Chromium has ended, or does not answer"
            self._unread += more
        text, _, self._unread = self._unread.partition(b"\0")
        message = json.loads(text)
        if "method" in message:
            self.events.append(message)
        return message

    def call(self, method: str, **parameters) -> dict:
        self._calls += 1
        request = {"id": self._calls, "method": method, "params": parameters}
        request |= {"sessionId": self._session} if self._session else {}
        self._process.stdin.write(json.dumps(request).encode() + b"\0")
        self._process.stdin.flush()
        while (reply := self._receive()).get("id") != self._calls:
            pass
        assert "error" not in reply, reply
        return reply["result"]

    def _resize(self, width: int, height: int):
        size = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
        self.call("Emulation.setDeviceMetricsOverride", **size)

    def open(self, path: Path, width=1280, theme="light", scripts=True):
        self._resize(width, 900)
        scheme = {"name": "prefers-color-scheme", "value": theme}
        self.call("Emulation.setEmulatedMedia", features=[scheme])
        self.call("Emulation.setScriptExecutionDisabled", value=not scripts)
        self.events = []
        self.call("Page.navigate", url=path.as_uri())
        while not self._reported("Page.loadEventFired"):
            self._receive()
        if scripts:
            self.evaluate(NEXT_FRAME)

    def evaluate(self, expression: str):
        options = {"returnByValue": True, "awaitPromise": True, "userGesture": True}
        reply = self.call("Runtime.evaluate", expression=expression, **options)
        assert "exceptionDetails" not in reply, reply
        return reply["result"].get("value")

    def each(self, selector: str, expression: str) -> list:
        """`expression` of every element `e` that matches."""
        found = f"[...document.querySelectorAll({json.dumps(selector)})]"
        return self.evaluate(f"{found}.map(e => {expression})")

    def texts(self, selector: str) -> list[str]:
        """As they are rendered, with white space evened out."""
        return [" ".join(text.split()) for text in self.each(selector, "e.innerText")]

    def _reported(self, *methods: str) -> list[dict]:
        return [event["params"] for event in self.events if event["method"] in methods]

    def complaints(self) -> list[dict]:
        """Exceptions, console messages, dialogs and breaches of the page's policy."""
        console = "Runtime.exceptionThrown", "Runtime.consoleAPICalled", "Log.entryAdded"
        return self._reported(*console, "Page.javascriptDialogOpening")

    def requests(self) -> list[str]:
        return [sent["request"]["url"] for sent in self._reported("Network.requestWillBeSent")]

    def screenshot(self) -> bytes:
        """The whole page as PNG."""
        width, height = self.evaluate("[innerWidth, document.documentElement.scrollHeight]")
        self._resize(width, height)
        self.evaluate(NEXT_FRAME)
        return base64.b64decode(self.call("Page.captureScreenshot")["data"])
