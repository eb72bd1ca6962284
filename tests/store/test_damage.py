"""An edited `records.jsonl` is refused with its line, and never gives a verdict."""

import json

import pytest

from tests.support.stored import command, store


def edited(change):
    def edit(lines):
        record = json.loads(lines[2])
        change(record, record["trials"][1], record["trials"][1]["instances"][0])
        return [*lines[:2], json.dumps(record), *lines[3:]]

    return edit


def scaled(factor):
    return edited(
        lambda g, t, series: series.update(seconds=[factor * s for s in series["seconds"]])
    )


DAMAGE = {
    "doubled lines": (lambda lines: [line for line in lines for _ in range(2)], 2),
    "a doubled file": (lambda lines: lines + lines, 14),
    "no first line": (lambda lines: lines[1:], 2),
    "no end of a round": (lambda lines: lines[:1] + lines[2:], 2),
    "negative seconds": (scaled(-1), 3),
    "other seconds": (scaled(0.5), 3),
    "no steps": (edited(lambda g, t, series: series.update(steps=[0] * 8)), 3),
    "fewer turns": (edited(lambda g, t, series: series["aside"].pop()), 3),
    "an unknown variant": (edited(lambda g, trial, s: trial.update(variant="other")), 3),
    "no baseline": (edited(lambda group, t, s: group["trials"].pop(0)), 3),
    "no instances": (edited(lambda g, trial, s: trial.update(instances=[])), 3),
    "no steady turn": (edited(lambda g, trial, s: trial.update(steady_from=99)), 3),
    "a missing field": (edited(lambda group, t, s: group.pop("noise")), 3),
}


@pytest.mark.parametrize(("damage", "line"), DAMAGE.values(), ids=DAMAGE)
def test_damage_is_refused_with_its_line(tmp_path, capsys, damage, line):
    old, new = (store(tmp_path / name, {"baseline": 10, "v": 9}) for name in ("old", "new"))
    path = new / "records.jsonl"
    path.write_text("".join(f"{one}\n" for one in damage(path.read_text().splitlines())))
    done = command(capsys, "compare", old, new)
    assert (done.status, done.out) == (2, "")
    assert f"{path}:{line}: this record is damaged" in done.err


def test_an_internal_error_is_no_regression(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("numabench.store.reading.read_run", lambda _: 1 / 0)
    done = command(capsys, "compare", tmp_path, tmp_path)
    assert (done.status, "a fault in numabench" in done.err) == (2, True)
