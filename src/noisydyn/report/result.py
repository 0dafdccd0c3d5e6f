"""The ways to show a result."""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING

from noisydyn.core.files import PathLike, write_text
from noisydyn.plots.figure import figure
from noisydyn.report.content import Article, as_text

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Reportable(ABC):
    """A result that writes one ``article``, and so has a summary, a figure and a report."""

    @abstractmethod
    def article(self) -> Article:
        """What there is to say. Work that only a figure needs belongs inside its panel."""

    def articles(self) -> list[Article]:
        """The article, and those of the results that this one is made of."""
        return [self.article()]

    def summary(self) -> str:
        """The result as text."""
        return "\n\n\n".join(map(as_text, self.articles()))

    def plot(self) -> "Figure":
        """All of the result's panels in one matplotlib figure."""
        sections = [section for article in self.articles() for section in article.sections]
        return figure([panel for section in sections for panel in section.panels])

    def to_html(self, path: PathLike | None = None) -> str:
        """A self-contained report, which is also written to ``path`` if one is given."""
        from noisydyn.report.html import as_html

        page = as_html(self.articles())
        if path is not None:
            write_text(path, page)
        return page

    def _repr_html_(self) -> str:
        from noisydyn.report.html import as_fragment

        return as_fragment(self.article())

    def __str__(self) -> str:
        return self.summary()
