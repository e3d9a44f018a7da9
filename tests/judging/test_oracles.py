"""The cache of the oracles' answers."""

import os
from contextlib import closing

import numpy as np

from conformance.authoring import Draw, model
from conformance.core.case import Case
from conformance.core.description import Limits
from conformance.judging import oracles
from conformance.supervision.outcome import Outcome


def test_the_cache_keeps_the_most_recently_used_answers_within_its_limit(tmp_path, monkeypatch):
    asked = []

    def ask(self, case):
        asked.append(case.id)
        return dict.fromkeys(("checker", *oracles.RUNTIMES), Outcome("ran", "run", outputs=([case.inputs[0]["x"]],)))

    def run(name):
        graph = model("g (uint8[10000] x) => (uint8[10000] y) { y = Identity(x) }", 18)
        case = Case(name, graph, ({"x": Draw(name).array([10000], np.uint8, 0, 255)},))
        with closing(oracles.Oracles(Limits())) as started:
            assert started.weigh([case], {})[name].sources
        for path in filter(os.path.isfile, tmp_path.glob("oracles/*/*")):  # a minute passes
            os.utime(path, (path.stat().st_mtime - 60,) * 2)

    monkeypatch.setenv("ONNX_CONFORMANCE_CACHE", str(tmp_path))
    monkeypatch.setattr(oracles, "_CACHE_BYTES", 100_000)
    monkeypatch.setattr(oracles.Oracles, "ask", ask)
    run("nightly")
    (folder,) = (path for path in (tmp_path / "oracles").iterdir() if path.is_dir())
    (folder / "notes.txt").write_text("not ours")
    for number in range(20):
        run(f"once{number}")
        run("nightly")
    assert sum(path.stat().st_size for path in folder.iterdir()) <= 100_000
    assert asked.count("nightly") == 1
    assert (folder / "notes.txt").exists()
