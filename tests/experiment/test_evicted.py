"""A converted model that leaves the cache while its run is unfinished."""

import shutil
from dataclasses import replace

import pytest

from numabench.experiment import prepare
from numabench.experiment.loop import RoundLoop
from numabench.runner import launcher
from numabench.scenario.settings import Settings
from tests.support.bench import BRIEF
from tests.support.stored import command

READS_ITS_CONVERSION = """
    import os, plain

    def build(a=0):
        assert not a or os.path.exists("cache/model")
        return plain.fixed(5 if a else 10)
"""


@pytest.mark.parametrize("converts_again", [True, False])
def test_a_resumed_search_converts_its_candidates_again(bench, monkeypatch, capsys, converts_again):
    """The conversion is a stand-in, since a real one takes TensorFlow half a minute."""
    cache, end_round, made = bench.folder / "cache/model", RoundLoop._end_round, []

    def convert(_preparer, variant, *_):
        if made and not converts_again:
            return replace(variant, status="skipped", reason="the converter is gone")
        cache.mkdir(parents=True)
        made.append(variant.name)
        return replace(variant, compiled=str(cache))

    def end_round_and_interrupt(loop):
        end_round(loop)
        if made:
            raise KeyboardInterrupt

    spec_of = launcher.spec_of
    monkeypatch.setattr(launcher, "spec_of", lambda *one: spec_of(*one) | {"converted": None})
    monkeypatch.setattr(prepare.Preparer, "_convert", convert)
    monkeypatch.setattr(Settings, "is_converted", property(lambda self: bool(self.args.get("a"))))
    bench.write("model.py", READS_ITS_CONVERSION)
    bench.scenario(base={"model": "model.py:build"}, sweep={"args.a": [1]}, measure=BRIEF)
    with monkeypatch.context() as patch:
        patch.setattr(RoundLoop, "_end_round", end_round_and_interrupt)
        assert command(capsys, "tune", "s.yaml", "-o", "out").status == 130
    shutil.rmtree(cache.parent)
    done = command(capsys, "tune", "s.yaml", "-o", "out", "--resume")
    assert done.status == 0, done.err
    assert bench.summary()["winner"] == ("args.a=1" if converts_again else "baseline")
    assert len(made) == 1 + converts_again
    records = (bench.out / "search/records.jsonl").read_text()
    assert ("the converter is gone" in records) != converts_again
