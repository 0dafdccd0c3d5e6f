import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import noisydyn as nd
from noisydyn.core.arrays import as_values


@pytest.mark.parametrize(
    "y",
    [
        [1, None, 3],
        np.ma.masked_equal([1, 2, 3], 2),
        pd.Series([1, pd.NA, 3], dtype="Int64"),
        np.array([1, 0, np.nan, 0, 3], "f4")[::2],
        np.broadcast_to([[1], [np.nan], [3]], (3, 1)),
    ],
)
def test_every_container_becomes_the_kernels_type(y):
    values = as_values(y)
    assert_array_equal(values, [1, np.nan, 3])
    assert values.dtype == float and values.flags.c_contiguous and values.flags.writeable


@pytest.mark.parametrize("y", [["1", "2"], 3.0, [1j], np.ones((2, 2)), [np.inf], []])
def test_others_are_refused(y):
    with pytest.raises(nd.InputError):
        as_values(y)
