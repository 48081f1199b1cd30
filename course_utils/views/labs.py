"""Interactive labs: widgets above a view that is redrawn whenever a value changes."""

from collections.abc import Callable
from html import escape
from typing import Any

import ipywidgets as widgets
import torch
from IPython.display import display

from .style import render_image_tag

# Views inherit their text color, so that they are legible in the light and the dark theme.
LAB_STYLE = """<style>
.course-lab { border: 1px solid #8886; border-radius: 4px; padding: 4px 10px 8px; }
.course-lab .widget-html-content { line-height: 1.4; min-width: 0; overflow-x: auto; }
.course-lab > .widget-html { margin-top: 6px; }
.course-lab img { max-width: 100%; }
.course-lab .widget-inline-hbox { max-width: calc(100% - 4px); }
.course-lab .widget-dropdown > select { appearance: auto; background-image: none; }
.course-lab .widget-readout { min-width: 4.5em; }
.course-lab .widget-slider .noUi-handle { border-color: #767676; }
.course-lab .noUi-handle:focus { outline: 2px solid var(--jp-brand-color1); outline-offset: 2px; }
</style>"""


def show_widget(widget: widgets.Widget, title: str) -> None:
    """Display `widget`, with `title` as the plain-text fallback for viewers without a kernel."""
    bundle = widget._repr_mimebundle_() | {"text/plain": f"{title} (interactive: run this cell)"}
    display(bundle, raw=True)


def render_html(view: Any, alt: str) -> str:
    return view if isinstance(view, str) else render_image_tag(view, alt)


def style_control(control: Any, name: str) -> None:
    """Set the control's default description from `name`, and a width that fits it."""
    control.description = control.description or name.replace("_", " ")
    control.style.description_width = "initial"
    if isinstance(control, widgets.Checkbox):
        control.indent = False
    if control.layout.width is None:
        if hasattr(control, "readout"):  # a slider
            control.layout.width = f"calc({len(control.description)}ch + 17em)"
        elif isinstance(control, widgets.Text):
            control.layout.width = f"max(300px, {len(control.description + control.value) + 4}ch)"
        elif isinstance(control, widgets.Checkbox | widgets.Dropdown):
            control.layout.width = "max-content"


def lab(title: str, draw: Callable[..., Any], **controls: widgets.ValueWidget) -> None:
    """Display `draw(name=value, ...)` below `controls`. `draw` returns HTML, a figure or axes."""
    view, is_grad_enabled = widgets.HTML(), torch.is_grad_enabled()

    def update_view() -> None:
        # Grad mode is thread-local, and JupyterLab runs widget callbacks in another thread.
        with torch.set_grad_enabled(is_grad_enabled):
            view.value = render_html(draw(**{name: c.value for name, c in controls.items()}), title)

    def handle_change(_: Any) -> None:
        try:
            update_view()
        except Exception as error:  # JupyterLab would only log it.
            view.value = f"<b>{escape(str(error))}</b>"

    for name, control in controls.items():
        style_control(control, name)
        control.observe(handle_change, "value")
    update_view()
    row = widgets.Box(
        list(controls.values()), layout={"flex_flow": "row wrap", "grid_gap": "0 1em"}
    )
    container = widgets.VBox([widgets.HTML(f"{LAB_STYLE}<b>{escape(title)}</b>"), row, view])
    show_widget(container.add_class("course-lab"), title)
