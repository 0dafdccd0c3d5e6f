import pytest

from noisydyn.core.words import in_prose, plural_unit


@pytest.mark.parametrize(
    ("unit", "plural"), [("s", "s"), ("min", "min"), ("day", "days"), ("sample", "samples")]
)
def test_only_a_unit_that_is_spelled_out_has_a_plural(unit, plural):
    assert plural_unit(unit) == plural


def test_names_in_prose():
    assert [in_prose("abc"[:count]) for count in (1, 2, 3)] == ["a", "a and b", "a, b and c"]
