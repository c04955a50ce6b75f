"""HTML and SVG from Python. Whatever is not already `Markup` is escaped, so text stays text."""

from markupsafe import Markup, escape


def tag(name: str, /, *content: object, **attributes: object) -> Markup:
    """`css` is the class. An underscore in a name is a dash, and None leaves an attribute out."""
    written = "".join(
        f' {"class" if key == "css" else key.replace("_", "-")}="{escape(_brief(value))}"'
        for key, value in attributes.items()
        if value is not None
    )
    return Markup(f"<{name}{written}>{joined(*content)}</{name}>")


def joined(*content: object) -> Markup:
    return Markup().join(map(escape, content))


def card(title: str, *content: object, css: str = "") -> Markup:
    return tag("section", tag("h4", title, title=title), *content, css=f"mcfl-card {css}")


def note(text: str) -> Markup:
    return tag("p", text, css="mcfl-note")


def legend(keys: dict[str, Markup]) -> Markup:
    """`keys` has a small picture for each word."""
    return tag("div", *(tag("span", key, word) for word, key in keys.items()), css="mcfl-legend")


def swatch(colour: str) -> Markup:
    return tag("i", style=f"background: {colour}")


def _brief(value: object) -> object:
    return round(value, 2) if isinstance(value, float) else value
