"""Short reprs, and the HTML tables that a notebook shows. Imports nothing heavy."""

from collections.abc import Iterable, Sequence
from html import escape
from typing import Any

from noma_aoi.core.messages import shortened

LONGEST_VALUE = 80  # characters of one parameter
# These classes stop Jupyter and other users of MathJax from reading text between dollars as a formula.
NO_MATH = "tex2jax_ignore mathjax_ignore"


class Displayed:
    """A base for dataclasses whose own short repr is to reach their subclasses, a user's among them."""

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        cls.__repr__ = cls.__repr__  # type: ignore[method-assign]  # @dataclass keeps a repr that it finds


def call_text(name: str, arguments: Iterable[tuple[str, Any]]) -> str:
    """Like the call that makes an object, with long values cut short."""
    return f"{name}({', '.join(f'{key}={value_text(value)}' for key, value in arguments)})"


def value_text(value: object) -> str:
    return shortened(getattr(value, "__name__", None) or repr(value), LONGEST_VALUE)


def html_table(title: str, rows: Iterable[Sequence[str]], header: Sequence[str] = ()) -> str:
    """A table of plain text, all of which is escaped. Without a `header`, each row begins with its name."""
    if header:
        lines = [_cells("th", header), *(_cells("td", row) for row in rows)]
    else:
        lines = [_cells("th", row[:1]) + _cells("td", row[1:]) for row in rows]
    caption = f'<caption style="caption-side: top; text-align: left">{escape(title)}</caption>'
    body = "".join(f"<tr>{line}</tr>" for line in lines)
    return f'<table class="{NO_MATH}">{caption if title else ""}<tbody>{body}</tbody></table>'


def _cells(tag: str, texts: Iterable[str]) -> str:
    return "".join(f'<{tag} style="text-align: left">{escape(text)}</{tag}>' for text in texts)


def folded(title: str, html: str) -> str:
    """`html` behind a title, which opens it on a click."""
    return f"<details><summary>{escape(title)}</summary>{html}</details>"
