"""Telling secrets from ordinary values, and hiding them. All of them are made up."""

import json
import os
from urllib.parse import quote

import pytest
from hypothesis import given
from hypothesis import strategies as st

from numabench.machine.identity.host import performance_variables
from numabench.secrets import Secrets, is_secret, masked

VALUE = "Zq7madeUp41xW"
UNUSUAL = st.text(st.characters(min_codepoint=33, max_codepoint=0x24F), max_size=30).map(
    lambda text: f"Zq7{text}41xW"
)


def knowing(value):
    secrets = Secrets()
    secrets.refer_to("TOKEN", value)
    return secrets


@pytest.mark.parametrize(
    "name",
    [
        *("HF_TOKEN", "AWS_SECRET_ACCESS_KEY", "PGPASSWORD", "MYSQL_PWD", "DB_PASS", "GH_PAT"),
        *("TF_TOKEN_app_terraform_io", "SECRET_KEY_BASE", "WANDB_API_KEY", "LICENSE_KEY_2"),
        *("apiKey", "apikey", "token", "--auth-token", "Authorization", "credentials"),
    ],
)
def test_a_name_marks_its_value_as_secret(name):
    assert is_secret(name, VALUE)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *((name, VALUE) for name in ("TOKENIZERS_PARALLELISM", "max_tokens", "keyframes", "PWD")),
        *((name, VALUE) for name in ("pad_token", "sort_key", "TOKEN_FILE", "SSH_AUTH_SOCK")),
        *((name, VALUE) for name in ("MONKEY", "hf_tokenizer", "passes", "author", "secretary")),
        ("SECRETS_ROOT", "/usr/lib"),
        ("HF_TOKEN", "1"),
        ("HF_TOKEN", ""),
        ("USE_PASSWORD", "false"),
        ("key", "attention"),
        ("--token-budget", "1000000"),
        ("--token", "$HF_TOKEN"),
        ("--token", "{args.token}"),
        ("GOOGLE_APPLICATION_CREDENTIALS", "/etc/account.json"),
    ],
)
def test_an_ordinary_value_is_no_secret(name, value):
    assert not is_secret(name, value)


@pytest.mark.parametrize(
    "text",
    [
        *("postgres://me:%s@db:5432/x", "redis://:%s@db", "a://u:%s@h,b://v:%s@h"),
        *("git+https://me:%s@host/repo@v1", "https://host/x?a=1&api_key=%s&b=2"),
        *("--token=%s", "run --password '%s' --fast", "export HF_TOKEN=%s; ls"),
        *("Authorization: Bearer %s", '{"user": "me", "password": "%s"}'),
    ],
)
def test_only_the_secret_part_of_a_text_is_masked(text):
    assert masked(text.replace("%s", VALUE)) == text.replace("%s", "***")


@pytest.mark.parametrize("password", ["p@ss", "pa/ss", "a:b", "it's"])
def test_a_password_need_not_be_escaped_in_its_url(password):
    assert masked(f"https://me:{password}@host/x") == "https://me:***@host/x"


def test_a_token_in_place_of_a_user_is_masked():
    assert masked(f"https://{2 * VALUE}@host/x.git") == "https://***@host/x.git"


@pytest.mark.parametrize(
    "text", ["http://host:80/a@b", "ssh://git@host:22/x", "--key --fast", "git@host:me/x.git"]
)
def test_an_ordinary_text_stays(text):
    assert masked(text) == Secrets().hide(text) == text


@given(st.lists(st.sampled_from([*"=:/@ '\"&-", "token", "://", "password", VALUE])).map("".join))
def test_a_reference_gives_back_exactly_what_it_replaced(text):
    secrets = Secrets()
    assert secrets.reveal(secrets.with_references(text)) == text


@given(UNUSUAL, st.sampled_from([str, repr, json.dumps, lambda text: quote(text, safe="")]))
def test_a_known_value_is_hidden_however_it_is_printed(value, spell):
    hidden = knowing(value).hide(f"refused {spell(value)} today")
    assert hidden.replace("'", "").replace('"', "") == "refused *** today"


def test_the_start_and_the_lines_of_a_long_secret_are_hidden():
    key = f"{3 * VALUE}\nsecond{VALUE}"
    assert knowing(key).hide(f"cut {key[:20]}, and second{VALUE}.") == "cut ***, and ***."


def test_a_short_secret_does_not_damage_a_text():
    assert knowing("12").hide("12 steps took 512 ms") == "12 steps took 512 ms"


@pytest.mark.parametrize("before", [0, 2**20 - 5, 2**20, 2**21 + 1])
def test_a_file_of_any_size_keeps_all_but_its_secrets(tmp_path, before):
    log, filler = tmp_path / "output.log", b"\xff" * before
    log.write_bytes(filler + f"{VALUE}é at ftp://me:other@host".encode())
    knowing(f"{VALUE}é").hide_in_folder(tmp_path)
    assert log.read_bytes() == filler + b"*************** at ftp://me:*****@host"


def test_linked_and_binary_files_are_not_written_to(tmp_path):
    trial = tmp_path / "trial"
    trial.mkdir()
    files = [tmp_path / "soft", tmp_path / "hard", trial / "weights"]
    for file in files:
        file.write_text(VALUE + "\0" * (file.parent == trial))
    (trial / "soft").symlink_to(files[0])
    (trial / "hard").hardlink_to(files[1])
    os.mkfifo(trial / "pipe")
    knowing(VALUE).hide_in_folder(trial)
    assert all(VALUE in file.read_text() for file in files)


def test_a_variable_that_bears_on_performance_is_kept_without_its_secret():
    kept = performance_variables({"XLA_FLAGS": f"--xla_dump_to=ftp://me:{VALUE}@host"})
    assert kept == {"XLA_FLAGS": "--xla_dump_to=ftp://me:***@host"}
