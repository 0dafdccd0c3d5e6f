import inspect
import json
from dataclasses import fields

import numpy as np

import noisydyn as nd
from noisydyn.cli.source import Source


def test_every_option_of_read_is_offered():
    keywords = set(inspect.signature(nd.read).parameters) - {"source"}
    assert keywords <= {field.name for field in fields(Source)}


def test_options_reach_the_reader(command, tmp_path):
    paths = [tmp_path / "a.csv", tmp_path / "b.csv"]
    for seed, path in enumerate(paths):
        table = np.random.default_rng(seed).normal(size=(500, 2))
        np.savetxt(path, table, delimiter=",", header="F7,T3")
    options = "--fs 100 --channel 1 --channel f7-t3 --start 2 --stop 8 --decimate 2 --exclude 3-4"
    out = command("info", paths[0], "--join", paths[1], "--json", *options.split())[1]
    seen = [(c["name"], c["fs"], c["samples"], c["missing"]) for c in json.loads(out)["channels"]]
    assert seen == [("T3", 50, 300, 50), ("f7-t3", 50, 300, 50)]


def test_an_example_takes_options_too():
    assert Source("example:tremor", stop=10).recording().duration == 10
