"""Secrets are planted wherever a user can put one, and looked for in every file and stream.

All are made up, and each holds `MARK`. The workloads fail unless they get the real values.
"""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import kubernetes_validate
import pytest
import yaml

import numabench
from numabench.report.deployments import FORMS
from numabench.report.exports import FORMATS
from numabench.store.job_files import Manifest, read_note
from tests.support.bench import BRIEF, Bench, by_name, require
from tests.support.stored import command

pytestmark = pytest.mark.renders_plots  # A secret could show in a plot too.
MARK = "Zq7madeUp"
KINDS = ("env", "arg", "url", "set", "own", "first", "second", "word", "old")
S = {kind: f"{kind}-{MARK}-41xW" for kind in KINDS} | {"word": f"w '\"$ {MARK}-41xW"}
EXPORTED = {
    "HF_TOKEN": S["env"],
    "API_KEY": S["arg"],
    "DB_URL_PASSWORD": S["url"],
    "SET_SECRET": S["set"],
    "LICENSE_KEY": S["first"],
    "LICENSE_KEY_2": S["second"],
    "PASSWORD": S["word"],
}
ORDINARY = {"TOKENIZERS_PARALLELISM": "false", "USE_TOKEN": "1"}
WORK = f"""
    import json, os, sys
    import plain

    S = json.loads({json.dumps(S).replace(MARK, "MARK")!r}.replace("MARK", "{MARK[::-1]}"[::-1]))

    def build(api_key, max_tokens=0, fail=False):
        given = [api_key, *map(os.environ.get, ["HF_TOKEN", "DB_URL", "CI_JOB_TOKEN"])]
        assert given == [S["arg"], S["env"], f"postgres://me:{{S['url']}}@db/x", S["own"]]
        assert os.environ["SET_SECRET"] in (S["set"], S["old"])
        print("starting with", dict(os.environ), api_key)
        print("cloning", f"https://me:unknown-{{S['old'][4:]}}@host/x.git", file=sys.stderr)
        if fail:
            raise PermissionError(f"401 for {{given}}")
        return plain.fixed(5 if os.environ.get("LICENSE_KEY") == S["second"] else 10)

    if __name__ == "__main__":
        assert sys.argv[1:5] == ["--password", S["word"], "--hub", S["own"]]
        assert os.environ["HF_TOKEN"] == S["env"]
        print(sys.argv, sys.argv[2])
        with open(f"{{sys.argv[5]}}/config.json", "w") as file:
            json.dump(sys.argv, file)
        if "fail" in sys.argv:
            sys.exit(f"refused {{sys.argv[2]}}")
"""
BASE = {
    "model": "work.py:build",
    "args": {"api_key": S["arg"], "max_tokens": 1},
    "env": {"HF_TOKEN": S["env"], "DB_URL": f"postgres://me:{S['url']}@db/x", **ORDINARY},
}
COMMAND = [sys.executable, "work.py", "--password", S["word"], "--hub", S["own"], "{trial_dir}"]
AS_COMMAND = {"model": None, "args": None}
VARY = {"env.LICENSE_KEY": [S["first"], S["second"]]}
SCENARIO = {
    "base": BASE,
    "vary": VARY,
    "variants": {
        "raises": {"args.fail": True},
        "script": AS_COMMAND | {"command": COMMAND},
        "exits": AS_COMMAND | {"command": [*COMMAND, "fail"]},
    },
}
SET = ("--set", f"base.env.SET_SECRET={S['set']}")
WINNER = "env.LICENSE_KEY={secret.LICENSE_KEY_2}"


def assert_clean(*places):
    """Each place is a text, or a folder, in which names and contents are searched."""
    for place in places:
        if isinstance(place, str):
            assert MARK not in place
            continue
        paths = list(place.rglob("*"))
        assert paths
        holders = [p for p in paths if p.is_file() and MARK.encode() in p.read_bytes()]
        assert holders + [p for p in paths if MARK in p.name] == []


def exports_of(capsys, folder, *options):
    texts = {}
    for name in [*FORMATS, *FORMS.keys() - {"server"}]:
        done = command(capsys, "export", folder, "--format", name, *options * (name in FORMS))
        assert done.status == 0, done.err
        texts[name] = done.out + done.err
    return texts


@pytest.fixture(autouse=True)
def _own_environment(monkeypatch):
    monkeypatch.setenv("CI_JOB_TOKEN", S["own"])
    for name in EXPORTED:
        monkeypatch.delenv(name, raising=False)


@pytest.fixture(scope="module")
def ran(tmp_path_factory):
    bench = Bench(tmp_path_factory.mktemp("secrets"))
    bench.write("work.py", WORK)
    bench.scenario(**SCENARIO, measure=BRIEF | {"rounds": 3})
    env = os.environ | {"CI_JOB_TOKEN": S["own"]}
    bench.done = bench.cli("run", "s.yaml", "-o", "out", *SET, env=env)
    return bench


def test_no_file_stream_or_export_of_a_run_holds_a_secret(ran, capsys):
    variants = by_name(ran.summary())
    assert [name for name in variants if variants[name]["status"] != "ok"] == ["raises", "exits"]
    exports = exports_of(capsys, ran.out)
    assert_clean(ran.out, ran.done.stdout, ran.done.stderr, *exports.values())
    assert "401 for ['***', '***', 'postgres://me:***@db/x', '***']" in exports["csv"]
    assert "refused ***" in exports["junit"]
    assert "starting with" in (ran.out / "trials/baseline/1/output.log").read_text()
    assert (ran.out / "trials/script/1/config.json").exists()


def test_ordinary_values_stay_and_variants_keep_names_of_their_own(ran):
    variants = by_name(ran.summary())
    settings = variants["baseline"]["settings"]
    assert settings["args"] == {"api_key": "{secret.API_KEY}", "max_tokens": 1}
    assert settings["env"].items() >= ORDINARY.items()
    assert {"env.LICENSE_KEY={secret.LICENSE_KEY}", WINNER} < variants.keys()
    assert ran.summary()["winner"] == WINNER


def test_a_recipe_works_with_the_variables_that_it_names(ran):
    assert 'HF_TOKEN="$HF_TOKEN"' in ran.done.stdout
    assert "export these first: DB_URL_PASSWORD, HF_TOKEN, LICENSE_KEY_2" in ran.done.stdout
    shell = by_name(ran.summary())["script"]["recipe"]["shell"]
    done = subprocess.run(
        ["sh", "-c", shell], cwd=ran.folder, env=os.environ | EXPORTED, capture_output=True
    )
    assert (done.returncode, S["word"].encode() in done.stdout) == (0, True)


def test_each_deployment_takes_secrets_in_its_own_way(ran, capsys, tmp_path):
    def export(form):
        options = ["--format", form, "--variant", "script", "-o", tmp_path / form]
        assert command(capsys, "export", ran.out, *options).status == 0
        [file] = (tmp_path / form).iterdir()
        return file

    pod = yaml.safe_load(export("kubernetes").read_text())
    kubernetes_validate.validate(pod, kubernetes_validate.latest_version(), strict=True)
    [container] = pod["spec"]["template"]["spec"]["containers"]
    env = {one["name"]: one.get("value") or one["valueFrom"] for one in container["env"]}
    assert env["HF_TOKEN"] == {"secretKeyRef": {"name": "s", "key": "HF_TOKEN"}}
    assert env["DB_URL"] == "postgres://me:$(DB_URL_PASSWORD)@db/x"
    assert container["command"][3] == "$(PASSWORD)"

    unit = export("systemd")
    assert 'env "DB_URL=postgres://me:${DB_URL_PASSWORD}@db/x"' in unit.read_text()
    assert "EnvironmentFile=/etc/s.env" in unit.read_text()
    require(all(map(shutil.which, ["systemd-analyze", "docker-compose"])), "run: make rigs")
    subprocess.run(["systemd-analyze", "verify", unit], check=True)

    line = ["docker-compose", "--file", export("compose"), "config"]
    said = subprocess.check_output(line, env=os.environ | EXPORTED)
    assert yaml.safe_load(said)["services"]["s"]["environment"].items() >= BASE["env"].items()


def test_resuming_takes_secrets_from_the_scenario_or_the_environment(bench, monkeypatch, capsys):
    bench.write("work.py", WORK)
    bench.scenario(base=BASE, vary=VARY)
    numabench.run("s.yaml", output="out", set=SET[1:])
    records = bench.out / "records.jsonl"
    lines = records.read_text().splitlines(keepends=True)
    one_round = "".join(lines[: 1 + next(n for n, x in enumerate(lines) if '"kind":"round"' in x)])

    def resumed(*arguments, **options):
        records.write_text(one_round)
        left = bench.write("out/trials/baseline/9/output.log", f"killed with {S['env']}")
        results = numabench.run(*arguments, output="out", resume=True, **options)
        assert left.read_text().startswith("killed with ***")
        return list(results.summary["rounds"])

    refused = command(capsys, "run", "out/scenario.yaml", "-o", "out", "--resume")
    assert refused.status == 2
    assert "out/scenario.yaml:5: the secret API_KEY" in refused.err
    assert "export API_KEY=" in refused.err
    assert resumed("s.yaml", set=[f"base.env.SET_SECRET={S['old']}"]) == [2, 2, 2]
    for name, value in EXPORTED.items():
        monkeypatch.setenv(name, value)
    assert resumed("out/scenario.yaml") == [2, 2, 2]
    assert_clean(bench.out)


def test_no_file_stream_or_export_of_a_check_holds_a_secret(bench, capsys):
    bench.write("work.py", WORK)
    bench.scenario(base=BASE, variants={"raises": {"args.fail": True}})
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    remote = ["remote", "add", "origin", f"https://me:{S['old']}@example.invalid/x.git"]
    for line in (["init"], remote, ["add", "."], [*identity, "commit", "-m", "test"]):
        subprocess.run(["git", *line], check=True, capture_output=True)
    old = ("--against", "HEAD", "--against-set", f"env.SET_SECRET={S['old']}")
    done = bench.cli("check", "s.yaml", "-o", "out", *SET, *old)
    variants = by_name(bench.summary())
    assert variants["baseline"]["status"] == variants["baseline (old)"]["status"] == "ok"
    assert variants["baseline (old)"]["settings"]["env"]["SET_SECRET"] == "{secret.SET_SECRET_2}"
    exports = exports_of(capsys, "out", "--variant", "baseline")
    assert_clean(bench.out, done.stdout, done.stderr, *exports.values())


def test_a_search_leaves_a_best_scenario_that_refers_to_its_secrets(bench):
    bench.write("work.py", WORK)
    bench.scenario(base=BASE, vary={"env.LICENSE_KEY": [S["second"]]})
    done = bench.cli("tune", "s.yaml", "-o", "out", *SET, "--set", "measure.rounds=3")
    assert_clean(bench.out, done.stdout, done.stderr)
    best = yaml.safe_load((bench.out / "best.yaml").read_text())
    assert best["base"]["env.LICENSE_KEY"] == "{secret.LICENSE_KEY}"
    assert 'LICENSE_KEY="$LICENSE_KEY"' in (bench.out / "recipe.txt").read_text()


@pytest.mark.parametrize(
    "arguments",
    [
        ["s.yaml"],
        ["s.yaml", "--json"],
        ["s.yaml", "--set", f"vary.env=[{{A_TOKEN: {S['set']}}}, {{COPY: {S['env']}}}]"],
        ["mlp", "--set", f"base={{model: null, command: 'echo --token \"a {S['set']}\"'}}"],
        ["work.py", "--", "--api-key", S["arg"], f"--token={S['word']}", S["own"]],
    ],
)
def test_a_plan_shows_no_secret(bench, capsys, arguments):
    bench.write("work.py", WORK)
    bench.scenario(**SCENARIO)
    done = command(capsys, "plan", *arguments)
    assert (done.status, '"$' in done.out) == (0, True), done.err
    assert_clean(done.out, done.err)


def test_a_program_or_a_file_is_not_taken_for_a_secret(bench, capsys, monkeypatch):
    monkeypatch.setenv("DB_PASSWORD", Path(sys.executable).parent.name + "/python")
    monkeypatch.setenv("OTHER_PASSWORD", "secrets.py")
    bench.write("secrets.py", "")
    words = [sys.executable, "secrets.py", "secrets:app", "--key", "image", "--max-tokens", "1"]
    script = {"model": None, "command": words}
    bench.scenario(base={"model": "secrets.py:build"}, variants={"script": script})
    done = command(capsys, "plan", "s.yaml")
    assert (done.status, " ".join(words) in done.out) == (0, True), done


def test_a_starter_refers_to_the_secrets_of_its_script(bench, capsys):
    done = command(capsys, "init", "plain.py", "--", "--token", S["arg"])
    assert "export these first: TOKEN." in done.out
    assert '"--token", "{secret.TOKEN}"' in Path("scenario.yaml").read_text()


@pytest.mark.parametrize(
    ("base", "override", "message"),
    [
        ("{}", "env.HF_TOKEN=%s", "name the section too"),
        ("{}", "base.HF_TOKEN=%s", "unknown setting 'HF_TOKEN'"),
        ("{}", "base.env.HF_TOKEN:%s", "expected KEY=VALUE"),
        ("{}", "base.env.HF_TOKEN=[%s]", "expected one value"),
        ("{}", "base.env.HF_TOKEN=@%s", "--set base.env.HF_TOKEN=***: not valid YAML"),
        ("{}", "base.env={HF_TOKEN: %s", "not valid YAML"),
        ("{}", "base.env={HF_TOKEN=%s}", "write 'HF_TOKEN: VALUE'"),
        ("{env: {PASSWORD: *%s}}", "name=x", "s.yaml:1: not valid YAML"),
        ("{env: {HF_TOKEN:%s}}", "name=x", "s.yaml:1: write 'HF_TOKEN: VALUE'"),
        ("{env: HF_TOKEN=%s}", "name=x", "expected a mapping"),
        ("{command: HF_TOKEN=%s python}", "name=x", "under 'env' instead"),
        ("{command: echo --token %s | cat}", "name=x", "no shell runs the command"),
        ("{model: 'https://me:%s@host/m.keras'}", "name=x", "no file at"),
        ("{model: mlp, args: {token: %s}}", "name=x", "unknown argument"),
        ("{env: {A: '{secret.UNSET_TOKEN}'}}", "name=%s", "run: export UNSET_TOKEN="),
        ("{}", "name=x", "--only: unknown variant 'env.A=***'"),
    ],
)
def test_an_error_quotes_no_secret(bench, base, override, message):
    bench.write("s.yaml", f"base: {base}".replace("%s", S["set"]))
    with pytest.raises(numabench.NumabenchError) as error:  # With `only`, nothing is ever run.
        numabench.run("s.yaml", set=override.replace("%s", S["set"]), only=f"env.A={S['own']}")
    assert message in str(error.value)
    assert_clean(str(error.value))


def test_what_is_made_from_a_run_that_stored_secrets_holds_none(capsys, tmp_path):
    """The run is a released one, with its variant's settings rewritten to hold secrets."""
    folder = tmp_path / "history/old"
    shutil.copytree(Path(__file__).parents[1] / "released/format-1/history/1", folder)
    header, name = json.loads((folder / "run.json").read_text()), f"env.HF_TOKEN={S['env']}"
    first = header["variants"][0]
    env = {"HF_TOKEN": S["env"], "DB_URL": BASE["env"]["DB_URL"]}
    first |= {"env": env, "settings": first["settings"] | {"env": env}}
    header["variants"].append(first | {"name": name})
    (folder / "run.json").write_text(json.dumps(header))
    (folder / "scenario.yaml").write_text(yaml.safe_dump({"base": {"env": env}}))
    reason = f"401 for {S['env']}, {S['url']} and {S['own']}"
    with (folder / "records.jsonl").open("a") as records:
        print(json.dumps({"variant": name, "reason": reason, "kind": "failure"}), file=records)

    made = tmp_path / "made"
    made.mkdir()
    report = command(capsys, "report", folder, "-o", made / "report.html")
    assert "Failed: env.HF_TOKEN={secret.HF_TOKEN}\n  401 for ***, *** and ***" in report.out
    pinned = command(capsys, "history", folder.parent, "--pin", folder, "-o", made / "all.html")
    assert pinned.status == 0, pinned.err
    exports = exports_of(capsys, folder, "--variant", "baseline").values()
    assert_clean(made, folder.parent / "pins", report.out, report.err, pinned.out, *exports)


def test_a_slurm_manifest_that_stored_a_secret_is_read_without_it(tmp_path):
    arguments = ["s.yaml", "--set", f"base.env.HF_TOKEN={S['env']}"]
    path = tmp_path / "manifest.json"
    path.write_text(json.dumps({"token": "0", "subject": {}, "arguments": arguments}))
    source, option, override = read_note(path, Manifest).arguments
    assert (source, option) == ("s.yaml", "--set")
    assert "{secret.HF_TOKEN}" in override
    assert_clean(override)
