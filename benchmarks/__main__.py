"""Print the Markdown tables of the manual's speed and calibration pages."""

import argparse
import ctypes
import importlib
import os
import pkgutil
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np


def best_time(call, budget=1.0):
    """The fastest of the warm calls that fit in the budget, in seconds."""
    times = []
    while sum(times) < budget and len(times) < 2000:
        begun = time.perf_counter()
        call()
        times.append(time.perf_counter() - begun)
    return min(times)


def peak_megabytes(call):
    """How far one call raises the resident memory. Linux with glibc only."""

    def status(field):
        return int(Path("/proc/self/status").read_text().split(field)[1].split()[0]) / 1024

    ctypes.CDLL(None).malloc_trim(0)  # or the call would reuse what earlier ones have freed
    Path("/proc/self/clear_refs").write_text("5")
    before = status("VmRSS:")
    call()
    return max(status("VmHWM:") - before, 0.0)


def duration(seconds):
    return f"{seconds:.3g} s" if seconds >= 1 else f"{seconds * 1e3:.3g} ms"


def speed(module, wanted, options):
    for race in filter(wanted, module.races()):
        race.ours()
        ours, peer = best_time(race.ours), best_time(race.peer)
        if peer < 10:  # the first call may have been the peer's compilation
            peer = min(peer, best_time(race.peer))
        cells = (
            race.job,
            duration(ours),
            race.peer_name,
            duration(peer),
            f"{peer / ours:.3g}x" if peer < 999 * ours else f"{peer / ours:.0f}x",
        )
        yield (*cells, f"{race.target:.4g}x"), peer / ours >= race.target


def scaling(module, wanted, options):
    def measure(load, size):
        call = load.prepare(size)
        begun = time.perf_counter()
        memory = peak_megabytes(call)
        first = time.perf_counter() - begun
        return (first if first > 1 else best_time(call, 0.3)), memory

    for load in filter(wanted, module.loads()):
        load.prepare(load.sizes[0])()
        yield (load.job, *by_size(partial(measure, load), load.sizes, options.seconds)), True


def commands(module, wanted, options):
    def measure(arguments, write, folder, size):
        write(size, Path(folder, "data.csv"))
        return run_command(arguments, folder)

    for job, arguments, sizes, write in filter(wanted, module.commands()):
        with tempfile.TemporaryDirectory() as folder:
            timed = partial(measure, arguments, write, folder)
            cold = duration(timed(sizes[0])[0])
            yield (job, cold, *by_size(timed, sizes, options.seconds)), True


def by_size(measure, sizes, longest):
    """Three cells. A size is cut tenfold while the last two suggest over ``longest`` seconds."""
    cells, done = [], [(0, 0.0)]
    for size in sizes:
        while len(done) > 2 and size >= 100 * done[-1][0]:
            (small, quick), (large, slow) = done[-2:]
            if (slow - quick) / (large - small) * size < longest:
                break
            size //= 10
        seconds, megabytes = measure(size)
        done.append((size, seconds))
        cells.append(
            f"{size:.0e}".replace("e+0", "e") + f": {duration(seconds)}, {megabytes:.0f} MB"
        )
    return cells + [""] * (3 - len(cells))


def run_command(arguments, folder):
    """The wall time and peak megabytes of a command whose caches are in ``folder``."""
    caches = dict.fromkeys(["NUMBA_CACHE_DIR", "XDG_CACHE_HOME"], folder)
    caches["MPLCONFIGDIR"] = tempfile.gettempdir()  # the font cache is not ours to time
    shutil.rmtree(Path(folder, "out"), ignore_errors=True)  # or a batch would resume
    # The child reads its own peak: getrusage would give it this process's as well.
    script = "from noisydyn.cli import main; main(); print(open('/proc/self/status').read())"
    line = [sys.executable, "-c", script, *shlex.split(arguments)]
    begun = time.perf_counter()
    run = subprocess.run(line, cwd=folder, env=os.environ | caches, capture_output=True, check=True)
    return time.perf_counter() - begun, int(run.stdout.split(b"VmHWM:")[-1].split()[0]) / 1024


def calibration(module, wanted, options):
    for study in filter(wanted, module.studies()):
        seeds = range(options.first_seed, options.first_seed + (options.seeds or study.seeds))
        trials = [study.trial(seed) for seed in seeds]
        cells, met = [], True
        for name in dict.fromkeys(name for trial in trials for name in trial):
            mean = np.nanmean([trial.get(name, np.nan) for trial in trials], dtype=float)
            low, high = study.expect.get(name, (-np.inf, np.inf))
            cells.append(f"{name} {mean:.3g}" + ("" if low <= mean <= high else " (!)"))
            met &= bool(low <= mean <= high)
        yield (study.case, str(len(seeds)), "; ".join(cells)), met


TABLES = {
    "speed": (speed, "races", ("job", "noisydyn", "peer", "its time", "ratio", "target")),
    "scaling": (scaling, "loads", ("job", "small", "medium", "large")),
    "commands": (commands, "commands", ("command", "first run", "small", "medium", "large")),
    "calibration": (calibration, "studies", ("case", "seeds", "means over the seeds")),
}


def show(table, name, options):
    """Print one module's part of a table, and count the rows that miss their target."""
    run, offer, columns = TABLES[table]
    module, missed = importlib.import_module(f"benchmarks.{name}"), 0
    if hasattr(module, offer):
        print(f"\n### {name}\n\n| {' | '.join(columns)} |\n{'|---' * len(columns)}|")
        for cells, met in run(module, lambda row: options.only in row[0], options):
            print(f"| {' | '.join(cells)} |", flush=True)
            missed += not met
    return missed


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("table", choices=[*TABLES, "all"], help="all: every table of times")
    parser.add_argument("modules", nargs="*", help="such as linear or ode; all by default")
    parser.add_argument("--only", default="", help="only the rows whose name holds this text")
    parser.add_argument("--seeds", type=int, help="in place of each study's own number")
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--seconds", type=float, default=60, help="shrink a size that takes longer")
    options = parser.parse_intermixed_args()
    tables = ["speed", "scaling", "commands"] if options.table == "all" else [options.table]
    found = [each.name for each in pkgutil.iter_modules([str(Path(__file__).parent)])]
    names = options.modules or [name for name in found if name != "__main__"]
    missed = sum(show(table, name, options) for table in tables for name in names)
    sys.exit(f"{missed} rows miss their target" if missed else 0)


if __name__ == "__main__":
    main()
