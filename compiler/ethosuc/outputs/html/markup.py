"""HTML in which everything is escaped unless it is known to be markup."""

import html
from collections.abc import Iterable, Sequence

_LONGEST_NAME = 56


class Markup(str):
    """Text that is HTML already."""


def escaped(content: object) -> str:
    if isinstance(content, Markup):
        return content
    text = f"{content:,}" if isinstance(content, int) else str(content)
    return html.escape(text if text.isprintable() else repr(text)[1:-1])


def tag(name: str, *children: object, **attributes: object) -> Markup:
    """Return an element. In an attribute's name, `_` stands for `-`; a last one is dropped."""
    settings = "".join(
        f' {key.rstrip("_").replace("_", "-")}="{_attribute(value)}"'
        for key, value in attributes.items()
    )
    return Markup(f"<{name}{settings}>{''.join(map(escaped, children))}</{name}>")


def _attribute(value: object) -> str:
    return f"{value:.1f}" if isinstance(value, float) else escaped(str(value))


def lines(parts: Iterable[Markup]) -> Markup:
    return Markup("".join(f"\n{part}" for part in parts))


def shortened(name: str) -> str:
    """Converters join the names of all the operators that they fused; the last tells most."""
    last = name.rpartition(";")[2] or name or "(unnamed)"
    return last if len(last) <= _LONGEST_NAME else "…" + last[1 - _LONGEST_NAME :]


def name_of(name: str) -> Markup:
    return tag("code", shortened(name), title=name)


def table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> Markup:
    """A heading that starts with `#` marks a column of numbers."""
    styles = [{"class_": "number"} if heading[:1] == "#" else {} for heading in headings]

    def row(name: str, cells: Sequence[object]) -> Markup:
        return tag("tr", *(tag(name, c, **style) for c, style in zip(cells, styles, strict=True)))

    head = tag("thead", row("th", [heading.lstrip("#") for heading in headings]))
    body = tag("tbody", lines(row("td", cells) for cells in rows))
    return tag("div", tag("table", head, body), class_="scroll")
