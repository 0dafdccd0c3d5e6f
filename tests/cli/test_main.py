import subprocess
import sys

import pytest

from noisydyn.cli import app, fit

COMMANDS = [[name] for name in app if name[0] != "-"]
COMMANDS += [["fit", name] for name in fit if name[0] != "-"]


def test_help_loads_no_numerics():
    script = f"""
import sys
from noisydyn.cli import main
for command in {[[], *COMMANDS]}:
    main([*command, "--help"])
print("loaded:", *sorted({{"numba", "matplotlib", "numpy"}} & set(sys.modules)))
"""
    shown = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert shown.stdout.count("Usage:") == len(COMMANDS) + 1
    assert shown.stdout.splitlines()[-1] == "loaded:"


@pytest.mark.parametrize("arguments", [["analyze"], ["analyze", "x", "--colour"], ["nothing"]])
def test_a_mistake_in_the_arguments_exits_with_2(command, arguments):
    status, out, error = command(*arguments)
    assert (status, out) == (2, "")
    assert error.startswith("noisydyn: ")
