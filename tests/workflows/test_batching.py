import csv
import os
import signal
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import noisydyn as nd
from benchmarks import systems


def write(path, seed=0, names=("x", "y"), period=20):
    rng = np.random.default_rng(seed)
    columns = {n: systems.noisy(systems.oscillator(rng, 2000, period), 0.3, rng) for n in names}
    pd.DataFrame({"time": np.arange(2000) / 100} | columns).to_csv(path, index=False)
    return path


@pytest.fixture
def files(tmp_path):
    (tmp_path / "data").mkdir()
    return [write(tmp_path / "data" / f"{seed}.csv", seed) for seed in range(3)]


def logged(data, log, factor=1.0):
    with Path(log).open("a") as file:
        file.write("x")
    return {"sd": factor * data.values.std()}


def test_a_row_for_each_file_and_channel_and_for_each_failure(files, tmp_path):
    (tmp_path / "empty.csv").touch()
    paths = [files[0], tmp_path / "empty.csv", tmp_path / "absent.csv", files[1]]
    table = nd.batch(paths, nd.fit_ar, order=2, jobs=1)
    assert table["path"].tolist() == [str(paths[at]) for at in (0, 0, 1, 2, 3, 3)]
    assert table["error"].notna().tolist() == [False, False, True, True, False, False]
    direct = nd.fit_ar(nd.read(files[1])["y"], order=2)
    assert table.iloc[-1]["frequency"] == direct.headline["frequency"]


def test_no_rhythm_in_the_band_is_a_nan_beside_the_bands_rms(tmp_path):
    paths = [write(tmp_path / f"{period}.csv", 0, "x", period) for period in (20, 5)]
    table = nd.batch(paths, band=(3, 8), jobs=1)
    assert table["frequency"].tolist() == pytest.approx([5, np.nan], abs=0.3, nan_ok=True)
    assert table["band_rms"][0] > 3 * table["band_rms"][1] > 0
    assert table["error"].isna().all()


def test_patterns_folders_and_processes_give_the_same_table(files):
    def fit(data):
        return data.values.std()

    expected = nd.batch(files, fit, jobs=1)
    for paths in (files[0].parent, str(files[0].parent / "*.csv"), iter(files)):
        pd.testing.assert_frame_equal(nd.batch(paths, fit, jobs=2), expected)


def test_a_dask_cluster_gives_the_same_table(files, tmp_path):
    distributed = pytest.importorskip("distributed")
    local = {"host": "127.0.0.1", "dashboard_address": None, "worker_dashboard_address": None}
    with distributed.LocalCluster(n_workers=1, threads_per_worker=2, **local) as cluster:
        table = nd.batch(
            files,
            lambda data: {"sd": data.values.std(), "process": os.getpid()},
            scheduler=cluster.scheduler_address,
            out=tmp_path / "out",
        )
        workers = {worker.pid for worker in cluster.workers.values()}
    assert set(table["process"]) == workers
    assert table["sd"].tolist() == nd.batch(files, np.std, jobs=1)["value"].tolist()


@pytest.mark.parametrize(
    ("separator", "encoding"), [(",", "utf-8-sig"), (";", "utf-16"), (";", "cp1252")]
)
def test_a_manifest_says_how_to_read_and_its_columns_are_carried(files, separator, encoding):
    folder = files[0].parent
    np.savetxt(folder / "bare.txt", np.random.default_rng(0).standard_normal(500))
    lines = [
        "Path,Rate,Channels,Span,patient,age,fs_seen",
        "0.csv,,y,5-15,007,61,a",
        "bare.txt,50,,,Zoë,58,b",
        ",,,,,,",
        "1.csv,,x|y,,008,,c",
        "2.csv,,x,soon,009,70,d",
    ]
    (folder / "study.csv").write_text("\n".join(lines).replace(",", separator), encoding)
    table = nd.batch(folder / "study.csv", lambda s: {"n": len(s), "fs_seen": s.fs}, jobs=1)
    assert table["patient"].tolist() == ["007", "Zoë", "008", "008", "009"]
    assert table["age"].sum() == 189
    assert table["n"].tolist()[:4] == [1000, 500, 2000, 2000]
    assert table["fs_seen"][:2].tolist() == pytest.approx([100, 50])
    assert table["fs_seen_manifest"].tolist() == list("abccd")
    assert "span" in table["error"][4]


def test_a_sensor_is_one_row(files):
    manifest = pd.DataFrame({"path": files[:2], "joint": [True, False]})
    assert nd.batch(manifest, len, jobs=1)["channel"].tolist() == ["x+y", "x", "y"]


def test_finished_work_is_reused_until_data_options_or_code_change(files, tmp_path):
    log = tmp_path / "log"
    run = partial(nd.batch, files, out=tmp_path / "out", jobs=1, log=log)

    def fits(*arguments, **options):
        log.write_text("")
        run(*arguments, **options)
        return len(log.read_text())

    assert [fits(logged), fits(logged)] == [6, 0]
    first, stamp = run(logged), files[1].stat()
    text = files[1].read_text()
    files[1].write_text(text[:-200] + text[-200:].replace("0.", "1.", 1))  # the same size and date
    os.utime(files[1], ns=(stamp.st_atime_ns, stamp.st_mtime_ns))
    assert fits(logged) == 1
    assert (run(logged)["sd"] != first["sd"]).sum() == 1
    assert [fits(logged, factor=2.0), fits(logged, factor=2.0, stop=10)] == [6, 6]
    assert fits(lambda data, log: logged(data, log, 3)) == 6
    assert fits(lambda data, log: logged(data, log, 3)) == 0
    assert fits(lambda data, log: logged(data, log, 4)) == 6
    next((tmp_path / "out" / ".finished").iterdir()).write_text("{")
    assert fits(lambda data, log: logged(data, log, 4)) == 1


@pytest.mark.skipif(not hasattr(signal, "SIGKILL"), reason="needs SIGKILL")
def test_a_killed_run_resumes(files, tmp_path):
    script = f"""
import os, signal, noisydyn as nd
def fit(data):
    if os.path.exists("log") and os.path.getsize("log") == 3 and os.environ.get("DIE"):
        os.kill(os.getpid(), signal.SIGKILL)
    with open("log", "a") as log:
        log.write("x")
    return data.values.std()
nd.batch({str(files[0].parent)!r}, fit, out="out", jobs=1)
"""
    run = partial(subprocess.run, [sys.executable, "-c", script], cwd=tmp_path)
    assert run(env=os.environ | {"DIE": "1"}).returncode == -signal.SIGKILL
    assert run().returncode == 0
    assert (tmp_path / "log").read_text() == "x" * 6
    assert pd.read_csv(tmp_path / "out" / "table.csv")["value"].notna().sum() == 6


def test_names_stay_text_and_reports_are_linked(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write(Path("=1+1.csv"), names=["<b>x"])
    manifest = [{"path": "=1+1.csv", "@note": "-2+3", "dose": -2.5}]
    run = partial(nd.batch, manifest, nd.fit_ar, order=2, out="out")
    run(reports=False)
    table = run()
    assert table.loc[0, ["path", "channel"]].tolist() == ["=1+1.csv", "<b>x"]
    row = next(csv.DictReader(Path("out/table.csv").read_text().splitlines()))
    assert (row["path"], row["'@note"], row["dose"]) == ("'=1+1.csv", "'-2+3", "-2.5")
    index, report = (Path("out", name).read_text() for name in ("index.html", row["report"]))
    assert f'href="{row["report"]}"' in index
    assert "<b>" not in index + report
    assert "&lt;b&gt;x" in index


def test_its_own_output_is_no_input_and_other_files_are_safe(files):
    folder = files[0].parent
    for _ in range(2):
        assert len(nd.batch(folder, np.std, out=folder, jobs=1)) == 6
    (folder.parent / "table.csv").write_text("mine")
    with pytest.raises(nd.InputError, match="no batch wrote"):
        nd.batch(files, np.std, out=folder.parent)
    assert (folder.parent / "table.csv").read_text() == "mine"


def test_bad_calls_stop_at_once(files):
    for paths, options, words in [
        ([], {}, "no files"),
        (3, {}, "Give paths"),
        (pd.DataFrame({"name": ["a"]}), {}, "no column 'path'"),
        (files, {"odrer": 2}, "odrer"),
        (files, {"order": -1, "jobs": 2}, "order=-1"),
    ]:
        with pytest.raises(nd.InputError, match=words):
            nd.batch(paths, nd.fit_ar, **options)
