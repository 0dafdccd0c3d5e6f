"""Maps that are weighted sums of terms, and so can be filtered."""

from abc import abstractmethod
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from noisydyn.core.arrays import as_values
from noisydyn.core.errors import check_count
from noisydyn.core.types import Array, Data
from noisydyn.filters.gaussian import Filtered, gaussian_filter, gaussian_smoother
from noisydyn.maps import kernels
from noisydyn.maps.filtering import Bank, Slicing
from noisydyn.maps.kernels import Form
from noisydyn.maps.model import LastState, Map
from noisydyn.maps.record import Record, terms

_MEMORY = 500  # steps after which the filter has forgotten its start
_MOST_SLICES = 50


@dataclass(frozen=True, kw_only=True, eq=False)
class ParametricMap(Map):
    """A map that is a weighted sum of terms. It can be filtered, so it allows for noise."""

    slices: int = 1  # the Gaussians of its filter. Several follow a strongly curved map better
    sliced_lag: int = 1  # the lag along which they lie

    def __post_init__(self) -> None:
        super().__post_init__()
        check_count("slices", self.slices, high=_MOST_SLICES)

    @cached_property
    @abstractmethod
    def _terms(self) -> tuple[Form, Array, float]:
        """The form, the weights and gamma, for reduced values."""

    @property
    def order(self) -> int:
        """How many past values the map reads."""
        return self._terms[0].order

    def smooth(self, y: Data) -> Array:
        """The signal without observation noise, given all of ``y``. Inner gaps are filled."""
        z = self._reduce(as_values(y))
        smoothed = z.copy()
        for phase in range(self.delay):
            chain, result = z[phase :: self.delay], smoothed[phase :: self.delay]
            ends, length = self._window_ends(chain), max(2**20 // self.order**2, _MEMORY)
            for first in range(ends[0], len(chain) + 1, length):  # overlapping, to bound the memory
                begin = _latest(ends, first - _MEMORY)
                run = self._filter(chain[: first + length + _MEMORY], begin)
                means = gaussian_smoother(run)[0]
                result[first : first + length] = means[1 + first - begin :, 0][:length]
                if first == begin:
                    result[begin - self.order : begin] = means[0, ::-1]
        return self._restore(smoothed)

    @cached_property
    def _lane(self) -> Array:
        _, weights, gamma = self._terms
        levels = np.array([self.process_noise_std, self.noise_std]) / self._frame[1]
        return np.concatenate([weights, [gamma], levels**2])

    def _predict(self, record: Record) -> Array:
        form, weights, gamma = self._terms
        return weights @ terms(form, record.past(form.order), gamma)

    def _run(self, state: Array, x: Array, limits: Array) -> None:
        kernels.iterate(self._terms[0], self._lane, state, x, limits)

    def _predictions(self, z: Array) -> Array:
        if not self.noise_std:
            return super()._predictions(z)
        return self._bank(z).by_sample(Record.filtered(z, self.order, self.delay))

    def _last_state(self, chain: Array) -> LastState:
        if not self.noise_std:
            return super()._last_state(chain)
        end = int(np.flatnonzero(np.append(True, ~np.isnan(chain)))[-1])
        begin, bank = _latest(self._window_ends(chain), end - _MEMORY), self._bank(chain)
        if begin == end:  # nothing is known but these values
            root = self.noise_std / self._frame[1] * np.eye(self.order)
            return super()._last_state(chain)._replace(roots=root[None])
        times = np.arange(begin, end)
        bank.run(np.ascontiguousarray(chain), 1, times, times == begin)
        return LastState(*bank.last_state(), len(chain) - end)

    def _bank(self, z: Array) -> Bank:
        lag = check_count("sliced_lag", self.sliced_lag, high=self.order) - 1
        return Bank(self._terms[0], self._lane[:, None], self._guard(z), Slicing(self.slices, lag))

    def _filter(self, chain: Array, begin: int) -> Filtered:
        """Filter from the state before ``begin``, which is the result's row 0."""
        self._check_noisy()
        y, lane = np.append(np.nan, chain[begin:])[:, None], self._lane
        steps = np.arange(len(y), dtype=np.int64).clip(0, 1)
        state = chain[:begin][::-1][: self.order], lane[-1] * np.eye(self.order)
        packed = kernels.pack(self._terms[0], lane, self._guard(chain))
        model, times = (*kernels.shared_model(), packed), steps.cumsum(dtype=float)
        return gaussian_filter(*model, y, times, steps, *state, start=0.0, keep=True)


def _latest(ends: np.ndarray, position: int) -> int:
    """The last of ``ends`` up to ``position``, or else the first."""
    return int(ends[max(int(np.searchsorted(ends, position, "right")) - 1, 0)])
