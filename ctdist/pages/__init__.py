"""Self-contained HTML pages. All that goes into one is escaped, but for our own pictures."""

from typing import Any

import jinja2
from markupsafe import Markup

from ctdist.drawing import svg


def render(name: str, **values: Any) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("ctdist", "pages"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: Markup(value) if isinstance(value, svg.Picture) else value,
    )
    return environment.get_template(f"{name}.html").render(signs=svg.SIGNS, curve=svg.curve, **values)
