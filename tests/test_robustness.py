"""The product on an unfriendly machine."""

import json
import os
import pickle
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numba
import pytest

import noisydyn as nd

posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals and limits")

SMALL_JOB = """
import noisydyn as nd
decay = nd.System("x' = -k*x").simulate({"k": 1, "x(0)": 1}, [0, 1])
a1 = nd.fit_ar(nd.example(), 1).params["a1"]
print(nd.__file__, round(a1, 2), round(decay[-1].item(), 4))
"""


def start(script, **environment):
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen([sys.executable, "-c", script], env=os.environ | environment, **options)


def test_two_first_runs_may_compile_at_once(tmp_path):
    caches = {"NUMBA_CACHE_DIR": str(tmp_path / "numba"), "XDG_CACHE_HOME": str(tmp_path / "user")}
    first = [run.communicate() for run in [start(SMALL_JOB, **caches) for _ in range(2)]]
    later = start(SMALL_JOB, **caches).communicate()
    assert all(out.endswith(" 0.46 0.3679\n") for out, _ in [*first, later])
    assert any("compiling" in said for _, said in first)
    assert later[1] == ""


def test_an_earlier_version_s_cache_is_replaced(tmp_path):
    script = "import noisydyn as nd; print(round(nd.fit_ar(nd.example(), 1).params['a1'], 2))"
    start(script, NUMBA_CACHE_DIR=str(tmp_path)).communicate()
    indexes = list(tmp_path.rglob("*.nbi"))
    for index in indexes:  # Numba's version, and then a pickle of a class that no longer exists
        index.write_bytes(pickle.dumps(numba.__version__) + b"cnoisydyn.gone\nLanes\n.")
    assert indexes
    assert start(script, NUMBA_CACHE_DIR=str(tmp_path)).communicate()[0] == "0.46\n"
    assert b"gone" not in indexes[0].read_bytes()


def test_it_runs_where_nothing_can_be_cached(tmp_path):
    """Files stand where the cache folders would go, which stops even the superuser."""
    copy, blocked = tmp_path / "noisydyn", tmp_path / "blocked"
    shutil.copytree(Path(nd.__file__).parent, copy, ignore=shutil.ignore_patterns("__pycache__"))
    for path in blocked, *(init.with_name("__pycache__") for init in copy.rglob("__init__.py")):
        path.touch()
    homes = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], str(blocked))
    out, said = start(SMALL_JOB, PYTHONPATH=str(tmp_path), **homes).communicate()
    assert out == f"{copy / '__init__.py'} 0.46 0.3679\n", said


@posix
def test_a_full_disk_loses_nothing_and_does_not_stop_a_fit(tmp_path):
    target = tmp_path / "fit.json"
    target.write_text("earlier work")
    script = f"""
import resource, signal, noisydyn as nd
signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))
{SMALL_JOB}
nd.fit_ar(nd.example(), 1).save({str(target)!r})
"""
    caches = {"NUMBA_CACHE_DIR": str(tmp_path / "numba"), "XDG_CACHE_HOME": str(tmp_path / "user")}
    out, said = start(script, PYTHONDONTWRITEBYTECODE="1", **caches).communicate()
    assert out.endswith(" 0.46 0.3679\n"), said
    assert "InputError: Can't write" in said.splitlines()[-1]
    assert target.read_text() == "earlier work"
    assert not list(tmp_path.glob(".*"))


@posix
def test_ctrl_c_ends_a_long_command_quietly(tmp_path):
    script = f"""
import os, signal, threading, noisydyn as nd
from noisydyn.cli import main
signal.signal(signal.SIGINT, signal.default_int_handler)
threading.Timer(4, os.kill, [os.getpid(), signal.SIGINT]).start()
main(["fit", "sde", "example:van-der-pol", "--system", "van-der-pol", "--method", "particle",
      "--particles", "200000", "--save", {str(tmp_path / "fit.json")!r}])
"""
    run = start(script)
    _, said = run.communicate(timeout=300)
    assert run.returncode in (130, -signal.SIGINT)
    assert "Traceback" not in said
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "not a saved fit"),
        ("[1, 2]", "not a saved fit"),
        (json.dumps({"format": 1, "content": {"$type": "system", "command": "ls"}}), "damaged"),
        (json.dumps({"format": 999, "noisydyn": "9.0"}), "Upgrade"),
    ],
)
def test_loading_names_what_is_wrong_with_a_file(tmp_path, content, cause):
    (tmp_path / "fit.json").write_text(content)
    with pytest.raises(nd.InputError, match=cause):
        nd.load(tmp_path / "fit.json")
