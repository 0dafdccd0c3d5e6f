import numpy as np
import pytest
from numpy.testing import assert_allclose

import noisydyn as nd
from noisydyn.core.stored import decode, encode


def test_a_slice_stays_on_the_clock():
    signal = nd.Signal(np.arange(20.0), 10, start=3)
    assert_allclose(signal[4:12:2].times, signal.times[4:12:2])


def test_uneven_times_have_no_rate():
    signal = nd.Signal([1, 2, 3], times=[0, 1, 5])
    assert (signal.fs, signal.duration) == (None, 5)
    with pytest.raises(nd.InputError, match="uneven"):
        _ = signal.rate


def test_saving_keeps_everything():
    marks = [nd.Annotation(1, 2, "rest")]
    signal = nd.Signal([1, np.nan, 3], 4, start=2, unit="V", notes=["A."], annotations=marks)
    copy = decode(encode(signal))
    assert copy.shares_clock(signal)
    assert (copy.unit, copy.notes, copy.annotations) == ("V", ("A.",), tuple(marks))
    assert_allclose(copy.values, signal.values)
