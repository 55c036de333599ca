"""The manual's pages run as they are written, and their links lead somewhere.

A page's `python` and `sh` blocks run in order, in a folder that holds the gallery's models. A `text` block
shows what the block before it prints. A block is passed over if `<!-- not run: REASON -->` stands above it.
"""

import doctest
import re
import shlex
import shutil
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

import aoi_solvers
import noma_aoi as na
from noma_aoi.cli import main

ROOT = Path(__file__).parent.parent
README, DOCS = ROOT / "README.md", ROOT / "docs"
PAGES = [README, *sorted(DOCS.rglob("*.md"))]
EXAMPLES = sorted(DOCS.glob("examples/*.py"))
BLOCK = re.compile(r"(<!-- not run: [^\n]+ -->\n+)?^```(\w*)\n(.*?)^```", re.DOTALL | re.MULTILINE)
LINK = re.compile(r'(?:\]\(|src=")(?!http)([^)"#\s]*)#?([^)"\s]*)')


def blocks(page):
    """The language and text of each block to run. The README's commands install, so CI runs them."""
    languages = {"python", "text"} if page == README else {"python", "text", "sh"}
    found = BLOCK.findall(page.read_text("utf-8"))
    return [(language, text) for skipped, language, text in found if language in languages and not skipped]


def name_of(page):
    return page.relative_to(ROOT).as_posix()


@pytest.fixture
def reader_folder(tmp_path, monkeypatch):
    for example in EXAMPLES:
        shutil.copy(example, tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    yield
    for example in EXAMPLES:
        sys.modules.pop(example.stem, None)
    plt.close("all")


def run_command(line, monkeypatch):
    monkeypatch.setattr(sys, "argv", shlex.split(line, comments=True))
    assert sys.argv[0] == "noma-aoi", line
    with pytest.raises(SystemExit) as stop:
        main()
    assert not stop.value.code, line


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page)], ids=name_of)
def test_a_page_runs_and_prints_what_it_shows(page, reader_folder, monkeypatch, capsys):
    names, printed, shown = {"__name__": "__main__"}, "", []
    for language, text in blocks(page):
        if language == "python":
            exec(compile(text, name_of(page), "exec"), names)
        elif language == "sh":
            for line in text.splitlines():
                run_command(line, monkeypatch)
        else:
            shown.append((text, printed))
        printed = capsys.readouterr().out
    matches, options = doctest.OutputChecker().check_output, doctest.NORMALIZE_WHITESPACE | doctest.ELLIPSIS
    assert not [(text, printed) for text, printed in shown if not matches(text, printed, options)]


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links_and_images_lead_somewhere(page):
    for target, anchor in LINK.findall(BLOCK.sub("", page.read_text("utf-8"))):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text("utf-8"), re.MULTILINE)
            anchors = {re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings}
            assert anchor in anchors, target


def test_the_index_leads_to_every_page():
    index = DOCS / "index.md"
    linked = {DOCS / target for target, _ in LINK.findall(index.read_text("utf-8"))}
    assert not set(PAGES) - linked - {README, index}


def test_the_source_names_only_pages_that_exist():
    sources = [
        path for folder in ("noma_aoi", "solvers", "validation") for path in (ROOT / folder).rglob("*.py")
    ]
    named = {name for path in sources for name in re.findall(r"docs/[\w/-]+\.md", path.read_text("utf-8"))}
    assert named and not named - set(map(name_of, PAGES))


@pytest.mark.parametrize(
    "package", [na, na.link, na.plots, na.learning, aoi_solvers], ids=lambda each: each.__name__
)
def test_the_reference_lists_every_public_name(package):
    listed = re.findall(r"^::: (\S+)", (DOCS / "reference" / "api.md").read_text("utf-8"), re.MULTILINE)
    public = {f"{package.__name__}.{name}" for name in package.__all__ if callable(getattr(package, name))}
    assert not public - set(listed)


def test_the_tutorial_shows_the_model_of_the_gallery():
    (_, model), *_ = blocks(DOCS / "tutorial.md")
    assert model in (DOCS / "examples" / "harvester.py").read_text("utf-8")
