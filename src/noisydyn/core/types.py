"""Names for the array types."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[np.float64]
Mask: TypeAlias = NDArray[np.bool_]
# What users may pass as data: a Signal, an array, a masked array, a list or a pandas Series.
Data: TypeAlias = Any
