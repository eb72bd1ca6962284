"""What a setting touches is declared on the setting, and whatever depends on that asks there."""

import json
from pathlib import Path

import pytest

from numabench.experiment import prepare
from numabench.scenario.settings import Scope, Settings
from numabench.store.reading import read_run
from tests.support.machines import machine
from tests.support.stored import command, store
from tests.support.synthetic import plan_of


@pytest.mark.parametrize("name", Settings.model_fields)
def test_every_setting_has_a_scope(name):
    [scope] = [one for one in Settings.model_fields[name].metadata if isinstance(one, Scope)]
    assert name in Settings.names_in(scope)


@pytest.mark.parametrize(
    ("change", "compilations"),
    [
        ({"revision": "0" * 40}, 2),
        ({"batch": 2}, 2),
        ({"intra_op": 1}, 1),
        ({"grappler": False}, 1),
    ],
)
def test_a_compiled_model_is_shared_only_by_variants_that_build_the_same(
    monkeypatch, change, compilations
):
    compiled = []
    monkeypatch.setattr("numabench.scenario.checks.commit_of", lambda _, revision: revision)
    monkeypatch.setattr(prepare, "side_of", lambda *_: None)
    monkeypatch.setattr(prepare, "ask_alone", lambda variant, *_: compiled.append(variant) or ".")
    plan = plan_of({"base": {"model": "mlp", "xla": "aot"}, "variants": {"other": change}})
    prepare.Preparer(Path(), machine(), lambda *_: None).prepare(list(plan.values()))
    assert len(compiled) == compilations


def test_a_run_opens_though_todays_rules_would_refuse_its_settings(tmp_path, capsys):
    path = store(tmp_path / "run", {"baseline": 10, "other": 8}) / "run.json"
    header = json.loads(path.read_text())
    retired = {"allocator": "mimalloc", "grappler": {"retired_pass": False}, "retired": 1}
    header["variants"][1]["settings"] |= retired
    path.write_text(json.dumps(header))
    assert read_run(path.parent).variants["other"].settings.model_dump().items() >= retired.items()
    assert command(capsys, "report", path.parent).status == 0
