import os
import re
import shutil
import subprocess

import pytest

import noisydyn as nd
from noisydyn.report.content import with_error

NAME = "<b>x</b><script>document.title='run'</script> $a^$"
PROBE = """<script>onload = () => document.body.append('PROBE ' + JSON.stringify([
  [...document.images].map(image => image.naturalWidth > 0),
  document.querySelectorAll('b').length, performance.getEntriesByType('resource').length,
  document.documentElement.scrollWidth <= innerWidth, document.title != 'run']))</script>"""


@pytest.fixture(scope="module")
def page():
    return nd.analyze(nd.example().replace(name=NAME, unit="<i>g")).to_html()


@pytest.mark.parametrize(
    ("value", "error", "text"),
    [
        (7.5188, 0.0581, "7.519 ± 0.058"),
        (1234.5, 321, "1230 ± 320"),
        (2.5e-6, 1.2e-7, "(2.50 ± 0.12)e-6"),
        (3.0, float("nan"), "3"),
    ],
)
def test_a_value_ends_where_its_error_does(value, error, text):
    assert with_error(value, error) == text


def test_the_report_is_self_contained_and_names_stay_text(page):
    assert all(link.startswith("data:") for link in re.findall(r'(?:src|href)="([^"]*)', page))
    assert not re.search("<b>|<script|<i>", page)
    assert "&lt;b&gt;x" in page


@pytest.mark.skipif(not shutil.which("chromium"), reason="Chromium is not installed")
def test_a_browser_shows_the_report(page, tmp_path):
    (tmp_path / "report.html").write_text(page + PROBE, encoding="utf-8")
    flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-sync --dump-dom"
    flags += " --disable-background-networking --disable-component-update"
    flags += " --no-sandbox" * (hasattr(os, "geteuid") and os.geteuid() == 0)
    profile, address = (
        f"--user-data-dir={tmp_path / 'profile'}",
        (tmp_path / "report.html").as_uri(),
    )
    shown = subprocess.run(
        ["chromium", *flags.split(), profile, address], capture_output=True, text=True, timeout=120
    ).stdout
    assert re.search(r"PROBE \[\[true(,true)+\],0,0,true,true\]", shown)
    assert re.search(r'class="lead">An oscillation at 7\.5', shown)
