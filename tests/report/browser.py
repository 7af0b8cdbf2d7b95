"""Opens a report in headless Chromium, and runs a script in it."""

import html
import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest

CHROMIUM = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
needs_chromium = pytest.mark.skipif(not CHROMIUM, reason="Chromium is not installed")

_WATCH = "<script>const errors = []; window.onerror = (message) => errors.push(message);</script>"
_PROBE = """<script>
const all = (selector) => [...document.querySelectorAll(selector)];
const texts = (selector) => all(selector).map((node) => node.innerText);
const visit = (number) => { history.replaceState(null, "", `#${number}`); route(); };
let found;
try { found = (() => { %s })(); } catch (error) { errors.push(error.stack); }
document.body.replaceChildren(document.createElement("output"));
document.body.firstChild.textContent = JSON.stringify({ found, errors });
</script>"""


def probe(page, script):
    """What the script returns, once the page has loaded. Any error in the page fails the test."""
    text = Path(page).read_text(encoding="utf-8").replace("<body>", "<body>" + _WATCH, 1)
    copy = Path(page).resolve().with_name("probed.html")
    copy.write_text(text.replace("</body>", _PROBE % script + "</body>"), encoding="utf-8")
    command = [CHROMIUM, "--headless", "--no-sandbox", "--disable-gpu", "--disable-background-networking"]
    command += [f"--user-data-dir={copy.with_name('profile')}", "--window-size=1280,900"]
    dumped = subprocess.run(
        [*command, "--dump-dom", copy.as_uri()], capture_output=True, timeout=180, check=True
    )
    result = json.loads(html.unescape(re.search(r"<output>(.*)</output>", dumped.stdout.decode())[1]))
    assert not result["errors"]
    return result["found"]
