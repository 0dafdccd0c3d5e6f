import pytest

import noisydyn as nd


@pytest.fixture
def read_text(tmp_path):
    """Write text or bytes to a file, and read it."""

    def read(content, name="table.csv", encoding="utf-8", **options):
        path = tmp_path / name
        path.write_bytes(content.encode(encoding) if isinstance(content, str) else content)
        return nd.read(path, **options)

    return read
