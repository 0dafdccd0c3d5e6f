import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

os.environ.setdefault("MPLBACKEND", "Agg")
settings.register_profile(
    "quick",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=25,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def data():
    """The folder of real recordings, which are not ours to ship."""
    default = Path(__file__).parents[2] / "shared" / "data"
    folder = Path(os.environ.get("NOISYDYN_DATA", default))
    if not folder.is_dir():
        pytest.skip("The real recordings are absent. Set NOISYDYN_DATA to their folder.")
    return folder


@pytest.fixture
def command(capsys):
    """Run the command line in this process: its exit status, stdout and stderr."""
    from noisydyn.cli import main

    def run(*arguments):
        status = 0
        try:
            main([str(argument) for argument in arguments])
        except SystemExit as stop:
            status = stop.code
        return status, *capsys.readouterr()

    return run
