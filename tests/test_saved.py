"""Files that earlier versions saved, from simulated data. Add to them, and never rewrite one."""

import json
from pathlib import Path

import pytest

import noisydyn as nd
from noisydyn.core.stored import FORMAT, encode

FILES = sorted(Path(__file__).parent.glob("saved/*/*.json"))


def holds(now, saved):
    """Whether everything that was saved is still there. Later versions may add fields."""
    if isinstance(saved, dict):
        return all(holds(now[key], item) for key, item in saved.items())
    if isinstance(saved, list):
        return len(now) == len(saved) and all(map(holds, now, saved))
    return now == saved


def test_every_format_has_files():
    assert {int(path.parent.name) for path in FILES} == set(range(1, FORMAT + 1))


@pytest.mark.parametrize("path", FILES, ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_a_saved_file_opens_whole(path):
    result = nd.load(path)
    assert holds(encode(result), json.loads(path.read_text())["content"])
    assert result.summary()
    json.dumps(result.to_dict(), allow_nan=False)
