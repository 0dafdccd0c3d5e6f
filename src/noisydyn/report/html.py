"""Articles as one HTML file that loads nothing from outside."""

import base64
from collections.abc import Sequence
from functools import cache

import jinja2

from noisydyn.core.version import __version__
from noisydyn.plots.figure import Panel, png
from noisydyn.report.content import Article, cell


def as_html(articles: Sequence[Article]) -> str:
    """A whole page."""
    return _templates().get_template("page.html").render(articles=articles, version=__version__)


def as_fragment(article: Article) -> str:
    """An article without figures or styles, for a notebook."""
    return _templates().get_template("article.html").render(article=article, figures=False)


def _image(panels: Sequence[Panel]) -> str:
    return "data:image/png;base64," + base64.b64encode(png(panels)).decode()


@cache
def _templates() -> jinja2.Environment:
    loader = jinja2.PackageLoader("noisydyn.report")
    templates = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True)
    templates.filters.update(cell=cell, image=_image)
    return templates
