"""Every channel of a file, each analysed on its own."""

from dataclasses import dataclass
from typing import Any

from noisydyn.core.errors import InputError
from noisydyn.core.progress import progress
from noisydyn.core.recording import Recording
from noisydyn.core.stored import Stored
from noisydyn.core.threads import thread_map
from noisydyn.core.types import Data
from noisydyn.report.content import Article, Section, Table, with_error
from noisydyn.report.result import Reportable
from noisydyn.workflows.analysis import Analysis, analyze, say_skipped, usable_channels


@dataclass(frozen=True, eq=False)
class Survey(Stored, Reportable):
    """An analysis for each channel, and a sentence for each channel that has none."""

    channels: tuple[Analysis, ...]
    skipped: tuple[str, ...] = ()

    def to_dict(self) -> dict[str, Any]:
        """The results as plain data."""
        channels = [analysis.to_dict() for analysis in self.channels]
        return {"channels": channels, "skipped": list(self.skipped)}

    def article(self) -> Article:
        """An overview with a row for each channel."""
        signal = self.channels[0].signals[0]
        columns = ["channel", f"frequency ({signal.frequency_unit})", "RMS"]
        columns += [f"relaxation time ({signal.time_unit})", "dynamics"]
        rhythmic = sum(bool(analysis.oscillations) for analysis in self.channels)
        lead = (
            f"There is an oscillation in {rhythmic} of the {len(self.channels)} channels analysed."
        )
        table = Table(columns, [_row(analysis) for analysis in self.channels])
        sections = [Section("The strongest oscillation of each channel", self.skipped, [table])]
        return Article("Overview", lead, sections)

    def articles(self) -> list[Article]:
        """The overview, unless one channel is all there is, and each channel's own article."""
        overview = [self.article()] if len(self.channels) > 1 or self.skipped else []
        return overview + [analysis.article() for analysis in self.channels]


def survey(recording: Recording, band: Data = None, *, seed: int = 0) -> Survey:
    """``analyze`` each channel that is worth it. One that fails does not stop the others."""
    usable, skipped = usable_channels(recording)

    def attempt(name: str) -> Analysis | InputError:
        try:
            analysis = analyze(recording[name], band, seed=seed)
            return Analysis(analysis.fit, saved_verdict=analysis.verdict)
        except InputError as error:
            return error
        finally:
            advance()

    with progress("Channels", len(usable)) as advance:
        results = thread_map(attempt, usable)
    done = [result for result in results if isinstance(result, Analysis)]
    for name, result in zip(usable, results, strict=True):
        if isinstance(result, InputError):
            if not done:
                raise result
            skipped[name] = f"it can't be used: {result}".rstrip(".")
    return Survey(tuple(done), say_skipped(skipped))


def _row(analysis: Analysis) -> list[Any]:
    figures = analysis.headline
    frequency = with_error(figures["frequency"], figures["frequency_stderr"])
    kind = analysis.verdict.kind.replace("_", " ")
    return [analysis.name, frequency, figures["rms"], figures["relaxation_time"], kind]
