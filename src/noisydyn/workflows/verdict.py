"""Which kind of dynamics: a recording's place in Timmer's table."""

from dataclasses import dataclass
from typing import Any

from noisydyn.core.errors import InputError
from noisydyn.core.signal import Signal
from noisydyn.core.stored import Stored, plain
from noisydyn.report.content import Section, p_value
from noisydyn.stats import linearity_test, stationarity_test, whiteness


@dataclass(frozen=True, kw_only=True, eq=False)
class Verdict(Stored):
    """A kind of dynamics, with the evidence for it."""

    kind: str
    stationary: bool = True
    evidence: tuple[str, ...] = ()
    next_call: str = ""

    @property
    def sentence(self) -> str:
        """The verdict in plain words."""
        return f"The dynamics are consistent with the kind {self.kind.replace('_', ' ')}."

    def to_dict(self) -> dict[str, Any]:
        """The verdict as plain data."""
        return plain(self._arguments())

    def section(self) -> Section:
        """The verdict's part of a report."""
        return Section("Which kind of dynamics?", [self.sentence, *self.evidence])


def judge(signal: Signal, *, seed: int = 0) -> Verdict:
    """Place a signal in the table, or say why that can't be done."""
    try:
        if not stationarity_test(signal, seed=seed).stationary:
            said = "The recording is not stationary."
            return Verdict(kind="undecided", stationary=False, evidence=(said,))
        p = linearity_test(signal[:4096], seed=seed).p
    except InputError as error:
        return Verdict(kind="undecided", evidence=(str(error),))
    linear = "white_noise" if whiteness(signal.values).p > 0.01 else "linear_stochastic"
    said = f"The test of linearity against surrogates gives {p_value(p)}."
    return Verdict(kind="nonlinear" if p <= 0.02 else linear, evidence=(said,))
