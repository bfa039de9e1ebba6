"""Renders the HTML templates of this package. A user's text is escaped."""

from base64 import b64encode
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from nnexp.reporting.tables.table import Bold
from nnexp.version import __version__


def render_page(template_name: str, **context: Any) -> str:
    """Render a template that extends `page.html`, and shows tables and figures with `macros.html`."""
    loader = PackageLoader("nnexp.reporting", ".")
    environment = Environment(loader=loader, autoescape=True, undefined=StrictUndefined)
    environment.tests["bold"] = lambda text: isinstance(text, Bold)
    environment.filters["base64"] = lambda content: b64encode(content).decode()
    return environment.get_template(template_name).render(version=__version__, **context)
