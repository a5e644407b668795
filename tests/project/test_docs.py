"""Every Python example in the manual runs. The examples of one page share a namespace."""

import pkgutil
import re
import runpy
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLE = re.compile(r"^```python\n(.*?)^```", re.DOTALL | re.MULTILINE)
WITH_EXAMPLES = [page for page in PAGES if EXAMPLE.search(page.read_text(encoding="utf-8"))]


@pytest.mark.parametrize("page", WITH_EXAMPLES, ids=lambda page: page.name)
def test_the_examples_run(page, tmp_path, monkeypatch):
    script = tmp_path / "examples.py"
    script.write_text(
        "\n".join(EXAMPLE.findall(page.read_text(encoding="utf-8"))), encoding="utf-8"
    )
    monkeypatch.chdir(tmp_path)
    assert runpy.run_path(str(script))


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), flags=re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`]*`", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text(encoding="utf-8")
    assert [page.name for page in PAGES[1:] if f"docs/{page.name}" not in readme] == []


def test_the_reading_path_names_what_exists():
    text = (ROOT / "docs" / "reading.md").read_text(encoding="utf-8")
    places = re.findall(r"`([\w/]+(?:\.py|/))(?::([\w.]+))?`", text)
    assert len(places) > 20
    for path, name in places:
        assert (ROOT / path).exists() or (ROOT / "compiler" / path).exists(), path
        if name:
            pkgutil.resolve_name(f"compiler.{path[:-3].replace('/', '.')}:{name}")
