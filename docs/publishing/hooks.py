"""What mkdocs needs to build pages that are written to be read in the repository too."""

import html
import os
import re
from pathlib import Path

from latex2mathml.converter import convert
from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files
from mkdocs.structure.pages import Page

DOCS = Path(__file__).resolve().parents[1]
COPIES = "repository"  # the site's folder for files from outside docs/
RELATIVE_LINK = re.compile(r'(?P<opening>\]\(|src=")(?P<target>\.\./[^)"#]+)')
FORMULA = re.compile(
    r'<(?P<tag>span|div) class="arithmatex">\s*\\[(\[](?P<tex>.*?)\\[)\]]\s*</\1>', re.DOTALL
)


def on_files(files: Files, config: MkDocsConfig) -> None:
    """Copy into the site each file outside docs/ that a page links to, such as the papers' figures."""
    linked = {
        path
        for page in files.documentation_pages()
        for link in RELATIVE_LINK.finditer(page.content_string)
        if (path := _outside_file(page, link["target"]))
    }
    for path in sorted(linked):
        files.append(File.generated(config, _copy_of(path), abs_src_path=str(path)))


def on_page_markdown(markdown: str, page: Page, **_: object) -> str:
    """Point those links at the copies."""

    def redirected(link: re.Match[str]) -> str:
        path = _outside_file(page.file, link["target"])
        if path is None:
            return link[0]
        target = os.path.relpath(_copy_of(path), Path(page.file.src_uri).parent)
        return link["opening"] + Path(target).as_posix()

    return RELATIVE_LINK.sub(redirected, markdown)


def on_page_content(content: str, **_: object) -> str:
    """Turn TeX into MathML, which browsers show without a script, and so without a network."""

    def mathml(formula: re.Match[str]) -> str:
        return convert(
            html.unescape(formula["tex"]), display="block" if formula["tag"] == "div" else "inline"
        )

    return FORMULA.sub(mathml, content)


def _outside_file(page: File, target: str) -> Path | None:
    path = (DOCS / page.src_uri).parent.joinpath(target).resolve()
    return path if path.is_file() and not path.is_relative_to(DOCS) else None


def _copy_of(path: Path) -> str:
    return f"{COPIES}/{path.relative_to(DOCS.parent).as_posix()}"
