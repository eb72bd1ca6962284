"""Files as people save and type them give the same plan, or a message with file, line and fix."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from numabench.errors import NumabenchError
from numabench.machine.discovery.tools import Tools
from numabench.plan.planner import make_plan
from numabench.scenario import document
from numabench.scenario.reading import read_file, read_tree
from tests.support.machines import machine

CLEAN = """\
base:
  model: convnet
  batch: 8
  args: {width: 16}
sweep:
  cpus: [all, "socket:*"]
  memory: [local]
vary:
  grappler.remapping: [false]
  inter_op: [2]
measure:
  budget: 90s
  threshold: 2%
"""


@pytest.fixture
def read(tmp_path):
    def read(content, *overrides):
        path = tmp_path / "s.yaml"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        scenario = read_file(path, overrides)
        plan = make_plan(scenario, machine(), Tools())
        return {variant.name: variant for variant in plan.variants}, scenario.measure

    return read


SAME_AS_CLEAN = {
    "byte-order mark": "\ufeff" + CLEAN,
    "UTF-16": CLEAN.encode("utf-16"),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "comments": "# Größe 批量 размер 🚀\n" + CLEAN.replace("batch: 8", "batch: 8  # حجم"),
    "off": CLEAN.replace("[false]", "[off]"),
    "no": CLEAN.replace("[false]", "[No]"),
    "letter case": CLEAN.replace("convnet", "ConvNet")
    .replace("local", "LOCAL")
    .replace("socket", "Socket"),
    "lone values": CLEAN.replace("[local]", "local")
    .replace("[2]", "2")
    .replace("[false]", "false"),
    "quoted numbers": CLEAN.replace("8", '"8"').replace("[2]", "['2']").replace("16", "'16'"),
    "nested key": CLEAN.replace("grappler.remapping:", "grappler:\n    remapping:"),
    "dotted keys": CLEAN.replace("args: {width: 16}", "args.width: 16").replace(
        "measure:\n  budget: 90s\n  threshold", "measure.budget: 90s\nmeasure.threshold"
    ),
    "empty sections": CLEAN + "variants:\nexclude: []\ngoal: {}\n",
    "keys in another order": CLEAN.replace("  memory: [local]\n", "").replace(
        "sweep:", "sweep:\n  memory: [local]"
    ),
    "other units": CLEAN.replace("90s", "1m 30S").replace("2%", "2 %"),
    "document markers": f"---\n{CLEAN}...\n",
    "merge key": CLEAN.replace("  model: convnet", "  <<: {model: convnet, batch: 1}"),
}


@pytest.mark.parametrize("form", SAME_AS_CLEAN)
def test_gives_the_same_plan_as_a_clean_file(read, form):
    assert SAME_AS_CLEAN[form] != CLEAN
    assert read(SAME_AS_CLEAN[form]) == read(CLEAN)


def _bomb():
    levels = [f"    a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]" for n in range(1, 9)]
    return "\n".join(["base:", "  args:", "    a0: &a0 [1]", *levels])


REFUSED = [
    ("base:\n  intra_ops: 2", 2, "unknown setting 'intra_ops'; did you mean 'intra_op'?"),
    ("base:\nswep:\n  batch: 2", 3, "did you mean 'sweep'?"),
    ("base:\nmeasure:\n  round: 2", 3, "did you mean 'rounds'?"),
    ("base:\ngoal:\n  limits: {p99: 2}", 3, "did you mean 'p99_ms'?"),
    ("base:\nmeasure:\n  by: [bach]", 3, "did you mean 'batch'?"),
    ("base:\n  model: resnet5O", 2, "unknown model 'resnet5O'; did you mean 'resnet50'?"),
    ("base:\n  model: mlp\n  args: {widht: 3}", 3, "did you mean 'width'?"),
    (
        "base:\nvary:\n  grappler.constant_fold: [no]",
        3,
        "unknown Grappler pass 'constant_fold'; did you mean 'constant_folding'?",
    ),
    ("base:\n  memory: locale", 2, "did you mean 'local'?"),
    ("base:\n  batch: 1\n  batch: 2", 3, "given twice"),
    ("base:\n  env: {A: 1}\n  env.A: 2", 3, "'base.env.A' is given twice"),
    ("base:\n  batch: 0", 2, "a whole number from 1"),
    ("base:\n  batch: 1.5", 2, "a whole number from 1"),
    ("base:\nvary:\n  intra_op:\n    - 1\n    - -2", 5, "out of range"),
    ("base:\n  batch: [1, 2]", 2, "go under 'sweep' or 'vary'"),
    ("base:\n  cpus: 3-1", 2, "write 1-3"),
    ("base:\n  cpus: socket:*", 2, "under 'sweep' or 'vary'"),
    ("base:\n  onednn: maybe", 2, "neither true nor false"),
    ("base:\nmeasure:\n  budget: 5 parsecs", 3, "such as 90s"),
    ("base:\nmeasure:\n  budget: 0s", 3, "above 0"),
    ("base:\nmeasure:\n  threshold: 3", 3, "percentage"),
    ("base:\n  model: gone.py:build", 2, "no file at"),
    ("base:\n  model: gone.keras", 2, "no file at"),
    ("base:\n  command: python gone.py", 2, "no file at"),
    ("base:\n  inputs: gone.npz", 2, "no file at"),
    ("base:\nsweep:\n  cpus: [0-3,8]", 3, 'quote it as ["0-3,8"]'),
    ("base:\nvary:\n  cpus: [0-3, 8]", 3, "ambiguous"),
    ("base:\n  command: A=1 b", 2, "under 'env'"),
    ("base:\nvary:\n  batch: 2,4", 3, "write [2,4]"),
    ("base: {env.AB: 1}\nexclude: {env.ABC: 1}", 2, "did you mean 'env.AB'"),
    ("base:\n  command: a | b", 2, "no shell"),
    ("base:\n  command: [a, {batch}]", 2, "quote placeholders"),
    ("base:\n  command: a {bacth}", 2, "did you mean 'batch'?"),
    ("base:\n  command: a {args.lr}", 2, "'args.lr' is not set"),
    ("base:\n  model: mlp\n  command: a", 3, "not both"),
    ("base:\n  instances: fill", 2, "cores: 4"),
    ("base:\n  signature: x", 2, "does not apply"),
    ("base:\nvariants:\n  baseline: {}", 3, "another name"),
    ("base:\nvariants: [a, b]", 2, "key: value"),
    ("model: mlp", 1, "indent it under 'base:'"),
    ("budget: 1m", 1, "as 'measure.budget'"),
    ("vary: {batch: [2]}", 1, "'base' is missing"),
    ("", 1, "expected a scenario"),
    ("base:\n\tbatch: 1", 2, "not tabs"),
    ("base:\n  model:\u00a0mlp\n  batch: 1", 2, "a no-break or wide space"),
    ("base:\n\u00a0\u00a0model: mlp", 2, "a no-break or wide space"),
    ("base:\n\u3000model: mlp", 2, "a no-break or wide space"),
    ("base:\n  batch: [1\n\n", 2, "not valid YAML"),
    ("base:\n# größe\n".encode("latin-1"), 2, "save the file as UTF-8"),
    ("base:\n" + "#" * 300_000, 1, "limit of 256 KiB"),
    ("base:\n  args: " + "[" * 5000, 2, "limit of 20 levels"),
    ("base:\n  args: &a {a: *a}", 2, "limit of"),
    ("base:\n  args: {a: &a 1, b: [" + "*a," * 500 + "]}", 2, "limit of 200 aliases"),
    (_bomb(), r"\d+", "limit of 50,000 values"),
    (
        "base:\nsweep:\n" + "".join(f"  env.V{n}: [1, 2, 3, 4]\n" for n in range(30)),
        3,
        "the limit is 5,000",
    ),
]


@pytest.mark.parametrize(("content", "line", "message"), REFUSED, ids=[case[2] for case in REFUSED])
def test_refuses_with_file_line_and_fix(read, content, line, message):
    with pytest.raises(NumabenchError, match=rf"s\.yaml:{line}: ") as refusal:
        read(content)
    assert message in str(refusal.value)


def test_overrides_replace_merge_and_remove(read):
    overrides = [
        "base.batch=4",
        "base.args.depth=2",
        "vary.inter_op=[1,3]",
        "sweep=null",
        "measure.rounds=3",
    ]
    plan, measure = read(CLEAN, *overrides)
    assert list(plan) == ["baseline", "grappler.remapping=false", "inter_op=1", "inter_op=3"]
    assert plan["baseline"].settings.batch == 4
    assert plan["baseline"].settings.args == {"depth": 2, "width": 16}
    assert (measure.rounds, measure.budget) == (3, 90)


@pytest.mark.parametrize(
    ("override", "message"),
    [("batch=8", "--set base.batch=8"), ("base.batch", "KEY=VALUE"), ("base.bach=1", "'batch'")],
)
def test_a_bad_override_is_named(read, override, message):
    with pytest.raises(NumabenchError, match=f"^--set {override}: ") as refusal:
        read(CLEAN, override)
    assert message in str(refusal.value)


def test_env_and_a_commands_args_keep_the_text_as_typed(read):
    plan, _ = read(
        "base: {command: 'x {args.v} {args.n}', args: {v: 1.10, n: 007}, env: {A: off, B: 1.0}}"
    )
    assert plan["baseline"].settings.env == {"A": "off", "B": "1.0"}
    assert plan["baseline"].settings.args == {"v": "1.10", "n": "007"}


def test_a_functions_args_are_typed_unless_quoted(read, tmp_path):
    (tmp_path / "w.py").touch()
    plan, _ = read("base: {model: 'w.py:f', args: {a: 1e-3, b: '8', c: no, d: [1, x], e: 12:30}}")
    assert plan["baseline"].settings.args == {
        "a": 0.001,
        "b": "8",
        "c": False,
        "d": [1, "x"],
        "e": "12:30",
    }


def test_the_saved_scenario_gives_the_same_plan_from_another_folder(tmp_path):
    (tmp_path / "w.py").touch()
    text = (
        CLEAN
        + "variants:\n  tf-2.16 $x: {model: 'w.py:f', args: {n: '8', m: 8, width: null}}\n  copy:\n"
    )
    (tmp_path / "s.yaml").write_text(text + "exclude: [{cpus: all}]\n")
    scenario = read_file(tmp_path / "s.yaml", ["base.batch=2", "variants.tf-2.16 $x.batch=3"])
    (tmp_path / "run").mkdir()
    (tmp_path / "run/scenario.yaml").write_text(scenario.as_yaml(tmp_path / "run"))
    saved = read_file(tmp_path / "run/scenario.yaml")
    assert make_plan(saved, machine(), Tools()) == make_plan(scenario, machine(), Tools())
    assert (saved.name, saved.directory) == ("s", tmp_path)


_VOCABULARY = """base sweep vary variants exclude measure goal limits name model command args env
    grappler inputs cpus batch by shape remapping imports python 1 -1 0-3 off null socket:* mlp x.py
    '' 1e999 a.b"""
_WORDS = st.sampled_from(_VOCABULARY.split())
_YAML = st.recursive(
    _WORDS,
    lambda inner: (
        st.lists(inner, max_size=3).map(lambda items: f"[{', '.join(items)}]")
        | st.dictionaries(_WORDS, inner, max_size=3).map(
            lambda pairs: "{" + ", ".join(f"{key}: {value}" for key, value in pairs.items()) + "}"
        )
    ),
)


@given(
    st.sampled_from(["base", "sweep", "vary", "variants.v", "exclude", "measure", "goal"]),
    _WORDS,
    _YAML,
)
def test_any_document_gives_a_plan_or_a_located_message(tmp_path_factory, section, key, value):
    text = f"base.smt: true\n{section}: {{{key}: {value}}}"
    try:
        scenario = read_tree(document.parse(text, "f"), "f", tmp_path_factory.getbasetemp())
        outcome = make_plan(scenario, machine(), Tools()).variants[0].name
    except NumabenchError as error:
        outcome = str(error)[:2]
    assert outcome in ("baseline", "f:")
