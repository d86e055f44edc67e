import base64
import html
import os
import re
import shutil
import subprocess
from xml.etree import ElementTree

import pytest

from firesmoke.engine import AuditConfig, audit, train
from tests.helpers import quick, write

NAME = '<b>&"'
PROBE = """<script>onload = () => document.title = JSON.stringify([
    document.querySelectorAll("b").length, [...document.images].filter(image => !image.naturalWidth).length,
    performance.getEntriesByType("resource").filter(entry => !entry.name.startsWith("data:")).length])</script>"""


def in_browser(page, folder):
    """The page's DOM once loaded. Its title counts bold elements, broken images and outside requests."""
    if not (browser := shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")):
        pytest.skip("needs Chromium")
    flags = "--headless --disable-gpu --disable-quic --no-first-run"
    flags += " --disable-background-networking --disable-component-update --disable-sync"
    as_root = ["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
    copy = write(folder / "alone.html", page.read_text(encoding="utf-8").replace("</body>", f"{PROBE}</body>"))
    arguments = [
        browser,
        *flags.split(),
        *as_root,
        f"--user-data-dir={folder / 'profile'}",
        "--dump-dom",
        copy.as_uri(),
    ]
    return subprocess.run(arguments, capture_output=True, encoding="utf-8", timeout=120, check=True).stdout


def test_pages_show_a_class_name_as_text(few_scenes, tmp_path):
    rename = [f"fire={NAME}", "smoke=$_烟$"]
    report = train(quick([few_scenes], rename=rename, epochs=2)).report
    for page in (audit(AuditConfig(data=few_scenes, rename=rename))[1], report):
        dom = in_browser(page, tmp_path)
        assert "<title>[0,0,0]</title>" in dom
        assert NAME in [html.unescape(cell) for cell in re.findall(r"<th>([^<]*)</th>", dom)]
    for part in (
        "Precision against recall",
        "AP by class and size",
        "Training loss",
        "Confusion",
        "Worst misses",
        "augmented",
    ):
        assert part in dom
    chart = ElementTree.fromstring(base64.b64decode(re.search(r"svg\+xml;base64,([^\"]+)", dom)[1]))
    assert {NAME, "$_烟$"} <= set(chart.itertext())
