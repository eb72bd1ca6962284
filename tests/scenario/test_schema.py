import jsonschema
import pytest
import yaml

from numabench.scenario.schema import scenario_schema
from numabench.scenario.starter import read_bare, starter_text
from tests.support.bench import REPOSITORY
from tests.support.generated_docs import generated
from tests.support.machines import machine

VALIDATOR = jsonschema.Draft7Validator(scenario_schema())
SCENARIOS = sorted(REPOSITORY.glob("scenarios/**/*.yaml"))


def test_the_docs_follow_the_declarations():
    for path, content in generated().items():
        assert path.read_text() == content, "run 'make docs'"


@pytest.mark.parametrize("path", SCENARIOS, ids=lambda path: path.name)
def test_accepts_the_shipped_scenarios(path):
    VALIDATOR.check_schema(VALIDATOR.schema)
    assert list(VALIDATOR.iter_errors(yaml.safe_load(path.read_text()))) == []


@pytest.mark.parametrize("source", ["mlp", "train.py"])
def test_accepts_a_starter(source):
    text = starter_text(source, read_bare(source), machine())
    assert list(VALIDATOR.iter_errors(yaml.safe_load(text))) == []


@pytest.mark.parametrize(
    "text",
    [
        "base: {bach: 1}",
        "base: {batch: 0}",
        "base: {batch: [1, 2]}",
        "vary: {memory: [near]}",
        "vary: {grappler.remap: [false]}",
        "base: {grappler: {remap: false}}",
        "measure: {budget: soon}",
        "goal: {limits: {p99: 1}}",
        "bases: {}",
    ],
)
def test_rejects_what_numabench_would(text):
    assert not VALIDATOR.is_valid(yaml.safe_load(text))
