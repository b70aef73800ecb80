"""Small widgets that the explorer's panels share. Whatever they show as text is escaped."""

from collections.abc import Callable
from html import escape
from pathlib import Path
from typing import Any

import ipywidgets as widgets

from gpukit.errors import Refused
from gpukit.explore import jupyterlab
from gpukit.report.show import html_of


def with_class(name: str, widget: Any) -> Any:
    """Give a widget the class by which the style sheet and the tests know it."""
    return widget.add_class(f"gk-{name}")


def row(*children: Any) -> Any:
    return with_class("row", widgets.HBox(children))


def heading(text: str) -> Any:
    return widgets.HTML(f"<h3>{escape(text)}</h3>")


def button(label: str, action: Callable[[], str | None], says: Any, **options: Any) -> Any:
    """Make a button. What its action returns, or why that was refused, goes into `says`, if any."""

    def act(_: object) -> None:
        try:
            answer = html_of("note", text=action() or "")
        except (Refused, OSError) as refusal:
            answer = error_html(str(refusal))
        if says:
            says.value = answer

    made = widgets.Button(description=label, layout={"width": "auto"}, **options)
    made.on_click(act)
    return made


def on_change(widget: Any, action: Callable[[], object]) -> None:
    widget.observe(lambda _: action(), "value")


def set_options(menu: Any, options: list[tuple[str, Any]], wanted: Any = None) -> None:
    """Give a menu new options, and choose the wanted one or else the first.

    Its observers see None in between, so they are called even if the choice stays the same.
    """
    values = [value for _, value in options]
    with menu.hold_sync():
        menu.index = None
        menu.options = options
        if values:
            menu.index = values.index(wanted) if wanted in values else 0


def error_html(text: str) -> str:
    return html_of("error", text=text) if text else ""


def report_link(report: Path) -> str:
    """Link to a report, or give its path if JupyterLab does not serve it."""
    return html_of("report_link", path=report, url=jupyterlab.url_of(report))


def close(widget: Any) -> None:
    """Close a widget with all its parts. ipywidgets keeps each one alive until it is closed."""
    parts = [*getattr(widget, "children", ()), widget.layout, getattr(widget, "style", None)]
    widget.close()
    for part in filter(None, parts):
        if isinstance(part, widgets.DOMWidget):
            close(part)
        else:
            part.close()


def set_visible(widget: Any, visible: bool) -> None:
    widget.layout.display = None if visible else "none"
