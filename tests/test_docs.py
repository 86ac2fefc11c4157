"""The manual's links lead somewhere, its generated page is current, and the demo runs."""

import re
import runpy
import subprocess
import sys

import pytest

from tests.support.backends import BACKENDS, runtime_with
from tests.support.models import ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []


def test_the_support_table_is_current():
    for backend in BACKENDS:
        runtime_with(backend)
    script = runpy.run_path(ROOT / "docs" / "make_support_table.py")
    assert script["PAGE"].read_text() == script["render"](), "run `nox -s support`"


def test_the_demo_reads_every_digit_on_every_backend():
    for backend in BACKENDS:
        runtime_with(backend)
    output = subprocess.check_output([sys.executable, ROOT / "examples" / "demo.py"], text=True)
    rows = {name: "".join(rest[:10]) for name, *rest in map(str.split, output.splitlines())}
    assert [rows[backend] for backend in BACKENDS] == ["0123456789"] * 3
