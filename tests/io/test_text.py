"""Layouts of text files. All are made up, after the manner of real exports."""

import gzip

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.signal import lfilter

import noisydyn as nd

N = 300
X, Y = np.random.default_rng(0).normal(0, 3, (2, N)).round(4)
T = np.arange(N) / 100


def lines(template, count=N):
    """A line a sample, with its time t, its number k and the values x and y."""
    return "".join(template.format(t=T[k], k=k, x=X[k], y=Y[k]) + "\n" for k in range(count))


CLEAN = "time,x,y\n" + lines("{t},{x},{y}")
BODY = lines("{t},{x},{y}")
TABS = BODY.replace(",", "\t")
BARE = lines("{x},{y}")
SAME_TABLE = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "decimal commas and tabs": CLEAN.replace(",", "\t").replace(".", ","),
    "decimal commas and spaces": CLEAN.replace(",", "  ").replace(".", ","),
    "quoted decimal commas": "time,x,y\n"
    + lines('"{t}";"{x}";"{y}"').replace(".", ",").replace(";", ","),
    "pipes": CLEAN.replace(",", " | "),
    "aligned": "  Time (s)         x         y\n" + lines("{t:10.2f}{x:10.4f}{y:10.4f}"),
    "commented header": "# made up\n# time x y\n" + BODY.replace(",", " "),
    "columns key": "# Columns: time, x, y\n" + BODY,
    "windows": CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "doubled line ends": CLEAN.replace("\n", "\r\r\n"),
    "sep line": "sep=^\n" + CLEAN.replace(",", "^"),
    "titles": "Session 12, left hand\n\nExported,2024-01-31\nGain,2\n\n" + CLEAN,
    "long preamble": "".join(f"Setting {k}: {k}\n" for k in range(700)) + CLEAN,
    "padded titles": "Session 12,,\nGain,2,\n,,\n" + CLEAN,
    "units row": "time,x,y\ns,mV,mV\n" + BODY,
    "group row": "Clock,Left,Right\ntime,x,y\n" + BODY,
    "three header rows": "time,x,y\nCAL,CAL,CAL\nsec,m/(s^2),deg/s\n" + BODY,
    "ruler": "time  x  y\n----  ---  ---\n" + BODY.replace(",", "  "),
    "lengths row": "10 msec/sample\n2 channels\nsec,x,y,\n,300,300\n" + lines("{t},{x},{y},"),
    "lengths in words": "sec\tx\ty\n\t300 samples\t300 samples\n" + TABS,
    "two headers": "Writer\t2\n***End***\n\nChannels\t2\nSamples\t300\t300\nX0\t0.0\t0.0\n"
    "Delta_X\t0.01\t0.01\n***End***\nX_Value\tx\ty\n" + TABS,
    "keyed rows": "Interval=\t0.01 s\nChannelTitle=\tx\ty\nRange=\t1.0 V\t2.0 V\n" + TABS,
    "bare count above": "Devices\n100\n\ntime,x,y\n" + BODY,
    "footer": CLEAN + "\nTotal,1.0,2.0\nEnd of file\n,,\n",
    "unlabelled footer": CLEAN + ",1.0,2.0\n",
    "comment inside": CLEAN.replace("\n1.5,", "\n# paused, 3\n1.5,"),
    "header repeated": CLEAN.replace("\n1.5,", "\ntime,x,y\n1.5,"),
    "empty row inside": CLEAN.replace("\n1.5,", "\n\n1.5,"),
    "late long row": CLEAN.replace("\n2.5,", ",a note,7\n2.5,"),
    "empty columns": ",time,,x,y,,\n" + lines(",{t},,{x},{y},,"),
    "clock last": "x,y,Zeit\n" + lines("{x},{y},{t}"),
    "row numbers": ",time,x,y\n" + lines("{k},{t},{x},{y}"),
    "row names": '"time" "x" "y"\n' + lines('"{k}" {t} {x} {y}'),
    "text columns": "subject,time,x,y,remark\n" + lines('S 1,{t},{x},{y},"fine, really"'),
    "backwards": "time,x,y\n" + "".join(reversed(BODY.splitlines(True))),
    "rate in a comment": "% Sample rate = 100.0 Hz\nx,y\n" + BARE,
    "rate in kHz": "Sampling Frequency (kHz);0,1\nx;y\n" + BARE.replace(",", ";"),
    "rate in a title": "-- Made at 100 Hz, low-pass at 20 Hz --\nx,y\n" + BARE,
    "interval": "Sample interval: 10 ms\nx,y\n" + BARE,
    "json": '# {"sampling rate": 100, "column": ["nSeq", "x", "y"]}\n# End\n'
    + "".join(f"{k % 16}\t{X[k]}\t{Y[k]}\t\n" for k in range(N)),
    "keys over values": "DataRate\tFrames\tUnits\n100\t300\tmm\n\nx\ty\n" + BARE.replace(",", "\t"),
    "clock named a row higher": "Frame\tTime\tHand\n\t\tx\ty\n" + lines("{k}\t{t}\t{x}\t{y}"),
    "logger": '"TIMESTAMP","RECORD","x","y"\n"TS","RN","m/s","Deg C"\n"","","Smp","Smp"\n'
    + lines('"2024-01-31 10:00:{t:05.2f}",{k},{x},{y}'),
    "single quotes": "'Elapsed time','x','y'\n'hh:mm:ss.mmm','mV','mV'\n"
    + lines("'0:{t:06.3f}',{x},{y}"),
    "suffixes": "time,x,y\n" + lines("{t},{x} mV,{y};"),
    "units after a space": "time\tx\ty\n" + lines("{t}\t{x} mV\t{y} mV"),
    "a clock with its unit": "time\tx\ty\n" + lines("{k}0 ms\t{x}\t{y}"),
    "event rows": "time,x,y,remark\n" + BODY.replace("\n1.5,", "\n1.495,,,blink\n1.5,"),
    "fence": "```csv\n" + CLEAN + "```\n",
    "fortran": "time x y\n" + lines("{t:.6E} {x:.6E} {y:.6E}").replace("E", "D"),
    "true minus": CLEAN.replace("-", "−"),
}


@pytest.mark.parametrize("text", SAME_TABLE.values(), ids=SAME_TABLE)
def test_each_layout_gives_the_same_table(read_text, text):
    recording = read_text(text)
    assert recording.channels == ["x", "y"]
    assert recording["x"].fs == pytest.approx(100)
    assert_allclose(recording["x"].values, X)
    assert_allclose(recording["y"].values, Y)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252"])
def test_encodings(read_text, encoding):
    recording = read_text("Zeit [s],Höhe [µm],y\n" + BODY, encoding=encoding)
    assert recording.channels == ["Höhe [µm]", "y"]
    assert (recording["HÖHE"].unit, recording[0].fs) == ("µm", 100)


def test_gzip_and_any_extension(read_text):
    assert_allclose(read_text(gzip.compress(CLEAN.encode()), "a.b.xyz")["x"].values, X)


def test_faults_far_down_a_large_file(read_text):
    rows = BARE.splitlines() * 2000
    rows[100_000:500_000:1000] = [""] * 400
    rows[400_001] += ",a note"
    rows[550_001] = "error,error"
    values = read_text("\n".join(["Title", "x,y", *rows]))["y"].values
    missing = [*range(100_000, 500_000, 1000), 550_001]
    assert_array_equal(np.flatnonzero(np.isnan(values)), missing)
    assert_allclose(values[-N:], Y)


def test_units_row(read_text):
    recording = read_text("t,x,y\n[ms],mV,-\n" + lines("{k}0,{x},{y}"))
    assert [(s.unit, s.fs) for s in recording] == [("mV", 100), ("", 100)]


def test_no_header(read_text):
    recording = read_text(BODY)
    assert recording.channels == ["0", "1"]
    assert recording[1].fs == 100
    assert_allclose(recording[0].values, X)


def test_numbered_header_is_no_sample(read_text):
    assert_allclose(read_text("0,1\n" + BARE)[0].values, X)


def test_bare_start_and_rate(read_text):
    recording = read_text("1500000000.0, 1500000000.0\n32.0, 32.0\n" + BARE)
    assert recording[0].fs == 32
    assert_allclose(recording[1].values, Y)


def test_repeated_names(read_text):
    assert read_text("time,x,x\n" + BODY).channels == ["x", "x #2"]
    grouped = ",Hand,,Foot,\ntime,X,Y,X,Y\n" + lines("{t},{x},{y},{y},{x}")
    assert read_text(grouped).channels == ["Hand X", "Hand Y", "Foot X", "Foot Y"]


@pytest.mark.parametrize("row", [1, 5, 150, 298])
@pytest.mark.parametrize("cell", ["", " ", "NaN", "n/a", "#DIV/0!", "-", "error"])
@pytest.mark.parametrize("form", ["{x}", "{x},{y}", "{y};{x}", "{t},{x}"])
def test_an_empty_cell_shifts_nothing(read_text, row, cell, form):
    rows = lines(form).splitlines()
    rows[row] = form.format(t=T[row], x=cell, y=Y[row])
    signal = read_text("\n".join([form.format(t="t", x="x", y="y"), *rows]))["x"]
    assert_allclose(signal.values, np.where(np.arange(N) == row, np.nan, X))


def test_an_empty_row_is_a_missing_sample(read_text):
    rows = BARE.splitlines()
    rows[7] = rows[200] = ""
    values = read_text("\n".join(rows))[1].values
    assert_allclose(values, np.where(np.isin(np.arange(N), [7, 200]), np.nan, Y))


def test_a_garbled_number_fails_only_its_channel(read_text):
    recording = read_text(CLEAN.replace(f",{X[0]},", ",about 3,"))
    assert_allclose(recording["y"].values, Y)
    with pytest.raises(nd.InputError, match="'about 3' in line 2"):
        recording["x"]


@pytest.mark.parametrize("form", ["{}-", "({})"])
def test_negative_numbers_as_accounts_write_them(read_text, form):
    rows = (f"{t},{form.format(abs(x))}" for t, x in zip(T, X, strict=True))
    assert_allclose(read_text("\n".join(["time,x", *rows]))["x"].values, -abs(X))


@pytest.mark.parametrize("form", ["{}-", "({})"])
def test_such_numbers_are_no_header(read_text, form):
    cells = [form.format(-x) if x < 0 else x for x in X]
    rows = (f"{a},{b}" for a, b in zip(cells, reversed(cells), strict=True))
    assert_allclose(read_text("\n".join(rows))[0].values, X)


@pytest.mark.parametrize("cell", ["", "NaN", "n/a"])
def test_a_first_row_with_a_missing_value_is_a_sample(read_text, cell):
    assert_allclose(read_text(BARE.replace(str(X[0]), cell, 1))[1].values, Y)


def test_a_clock_beside_an_empty_column_is_no_channel(read_text):
    with pytest.raises(nd.InputError, match="besides the clock"):
        read_text("time,x\n" + lines("{t},"))


@pytest.mark.parametrize("top", ["```csv\n", "Morning report\n\n"])
def test_what_is_no_name_of_one_column(read_text, top):
    assert read_text(top + lines("{x}")).channels == ["signal"]


def test_thousands(read_text):
    assert_array_equal(read_text('year,n\n1900,269\n1901,"1,475"\n1902,300\n')[0], [269, 1475, 300])
    assert_array_equal(read_text("year;n\n1900;2,5\n1901;1.475,5\n1902;3\n")[0], [2.5, 1475.5, 3])
    with pytest.raises(nd.InputError, match="thousands"):
        read_text("year;n\n1900;269\n1901;1.475\n1902;300\n")


def test_one_column_of_decimal_commas(read_text):
    text = lines("{x}").replace(".", ",")
    assert_allclose(read_text(text)[0].values, X)
    assert_allclose(read_text("tremor\n" + text)["tremor"].values, X)
    assert len(read_text("a,b\n12,5\n13,7\n11,2\n")) == 2
    with pytest.raises(nd.InputError, match="decimal comma"):
        read_text("12,5\n13,7\n11,2\n")


def test_decimal_commas_after_a_head_of_zeros(read_text):
    signal = read_text("a;b\n" + "0;0\n" * 500 + BARE.replace(",", ";").replace(".", ","))["a"]
    assert_allclose(signal.values[500:], X)


@pytest.mark.parametrize("width", [2, 5, 8])
@pytest.mark.parametrize("count", [2000, 1999])
def test_several_values_a_line(read_text, width, count):
    series = lfilter([1], [1, -1.5, 0.8], np.random.default_rng(1).normal(size=count)).round(3)
    text = "\n".join(" ".join(map(str, series[k : k + width])) for k in range(0, count, width))
    (signal,) = read_text(text)
    assert_allclose(signal.values, series)


@pytest.mark.parametrize("shared", [0, 1, 10])
@pytest.mark.parametrize("pole", [0, 0.9])
@pytest.mark.parametrize("cut", [0, 8])
def test_channels_side_by_side_are_not_unwrapped(read_text, shared, pole, cut):
    noise = lfilter([1], [1, -pole], np.random.default_rng(2).normal(size=(4, 1000)))
    table = (noise[:3] + shared * noise[3]).T
    text = "\n".join("{:8.3f}{:8.3f}{:8.3f}".format(*row) for row in table)
    assert len(read_text(text[: len(text) - cut])) == 3


def test_a_channel_a_line(read_text):
    x, y = np.tile(X, 3), np.tile(Y, 3)
    recording = read_text("\n".join(",".join([n, *map(str, v)]) for n, v in (("Fz", x), ("Cz", y))))
    assert_allclose(recording["cz"].values, y)
    assert_allclose(read_text(" ".join(map(str, x)))[0].values, x)


@pytest.mark.parametrize(
    "top",
    ["Patient: Jane Roe\n", "Patient:,Jane Roe\n", "Name,Jane Roe\n", "# Subject = Jane Roe\n"],
)
@pytest.mark.parametrize("body", [BARE, lines("{x}"), CLEAN], ids=["two", "one", "header"])
def test_a_patient_in_the_preamble_is_not_kept(read_text, top, body):
    assert "Roe" not in str(nd.io.describe(read_text(top + body)))


@pytest.mark.parametrize(
    "title",
    ["Jane Roe", "Roe, Jane", "J. Roe", "ROE Jane", "JANE ROE", "# Zoë Roe EEG", "Visit 2, Roe"],
)
@pytest.mark.parametrize("form", ["{x}", "{x} {y}", "{t} {x} {y}", "{x},{y}", "{x}\t{y}"])
def test_a_title_above_a_bare_table_names_no_channel(read_text, title, form):
    recording, bare = read_text(f"{title}\n{lines(form)}"), read_text(lines(form))
    assert recording.channels == bare.channels
    assert_array_equal(recording[0].values, X)
    assert "roe" not in str(nd.io.describe(recording)).lower()


@pytest.mark.parametrize("line", ["Hare Lynx", "Rest tremor"])
def test_a_line_that_may_be_headings_is_not_dropped_in_silence(read_text, line):
    assert "like a title" in read_text(f"{line}\n" + lines("{x} {y}")).notes[0]


@pytest.mark.parametrize(
    ("header", "form", "names"),
    [
        ("Left Hand", "{x}", ["Left Hand"]),
        ("Acc Z", "{x}", ["Acc Z"]),
        ("Lake Depth (m)", "{x}", ["Lake Depth (m)"]),
        ("Jane Roe\ntremor", "{x}", ["tremor"]),
        ("Fz Cz", "{x} {y}", ["Fz", "Cz"]),
        ("hare lynx", "{x} {y}", ["hare", "lynx"]),
        ("Hare   Lynx", "{x} {y}", ["Hare", "Lynx"]),
        ("Time Hare Lynx", "{t} {x} {y}", ["Hare", "Lynx"]),
        ("T Hare Lynx", "{t} {x} {y}", ["Hare", "Lynx"]),
        ("Roll Pitch Yaw", "{x} {y} {x}", ["Roll", "Pitch", "Yaw"]),
        ("Roll, Pitch, Yaw", "{x},{y},{x}", ["Roll", "Pitch", "Yaw"]),
        ("Hare,Lynx", "{x},{y}", ["Hare", "Lynx"]),
        ("Hare, Lynx", "{x}, {y}", ["Hare", "Lynx"]),
    ],
)
def test_headings_are_no_title(read_text, header, form, names):
    assert read_text(f"{header}\n{lines(form)}").channels == names


@pytest.mark.parametrize("zone", ["", "Z", "+02:00"])
@pytest.mark.parametrize("extra", ["", "\n", "# paused\n"])
def test_iso_dates_with_and_without_other_lines(read_text, zone, extra):
    rows = lines("2024-01-31T10:00:{t:06.3f}" + zone + ",{x}").splitlines(True)
    recording = read_text("".join(["time,x\n", *rows[:250], extra, *rows[250:]]))
    assert recording["x"].fs == pytest.approx(100)
    assert recording.origin == pd.Timestamp("2024-01-31T10:00" + zone).timestamp()
    assert_allclose(recording["x"].values, X)


def test_marker_column_becomes_annotations(read_text):
    rows = [f"{T[k]},{X[k]},Jane Roe,{'blink' * (100 <= k < 150)}" for k in range(N)]
    recording = read_text("\n".join(["time,x,patient,event", *rows]))
    assert recording.annotations == (nd.Annotation(1.0, pytest.approx(0.5), "blink"),)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (b" \n\n", "empty"),
        (b"time,x,y\n", "no table"),
        (b"Dear reader,\nthis is a letter.\n", "no table"),
        (bytes(range(256)) * 9, "known format"),
        (b"\x80\x04\x95junk", "pickle"),
        (gzip.compress(CLEAN.encode())[:300], "damaged"),
        (CLEAN.replace("\n1.5,", '\n"1.5,').encode(), "quote"),
    ],
    ids=range(8),
)
def test_bad_files(read_text, content, cause):
    with pytest.raises(nd.InputError, match=cause):
        read_text(content)


@pytest.mark.parametrize(
    "text",
    [
        "1e-320\n0\n" * 80 + "1e308\n3e-320\n",
        "\n" + "1 2 3\n" * 60 + "Interval=0Units:0",
        "a;b\n1,5;True\n2,5;\n",
        "1900 2 3\n",
        "x" + "17" * 2400 + "\n" + BARE,  # the search for a rate backtracked over it
        "2024-01-31,1\n[01/02/2024,2\n",
    ],
    ids=range(6),
)
@pytest.mark.filterwarnings("error")
def test_what_fuzzing_found(read_text, text):
    assert nd.io.describe(read_text(text))["channels"][0]["samples"] >= 1


@pytest.mark.skipif(pd.__version__ < "3", reason="earlier pandas reads it as infinity")
def test_an_endless_number_is_named(read_text):
    with pytest.raises(nd.InputError, match="300 digits"):
        read_text("t,x\n1,2\n2,3\n" + "7" * 400)


def test_missing_file_and_folder(tmp_path):
    for path, cause in [(tmp_path / "absent.csv", "not found"), (tmp_path, "folder")]:
        with pytest.raises(nd.InputError, match=cause):
            nd.read(path)


@given(
    separator=st.sampled_from(",;\t |"),
    scale=st.sampled_from([1e-12, 1e-3, 1, 1e4, 1e12]),
    offset=st.sampled_from([0, 1e3]),
    unit=st.sampled_from([("s", 1), ("ms", 1e3), ("us", 1e6)]),
    count=st.integers(3, N),
)
def test_any_scale_offset_and_unit(tmp_path_factory, separator, scale, offset, unit, count):
    path, values = tmp_path_factory.mktemp("table") / "a.txt", (X[:count] + offset) * scale
    table = np.column_stack([T[:count] * unit[1], values])
    np.savetxt(path, table, delimiter=separator, header=f"time_{unit[0]}{separator}x", comments="")
    signal = nd.read(path)["x"]
    assert (signal.fs, signal.time_unit) == (pytest.approx(100), "s")
    assert_allclose(signal.values, values, rtol=1e-14)
