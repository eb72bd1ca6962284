"""What counts as a secret, and the one place where the values of secrets are kept.

When a scenario is read, each secret in it gives way to a reference such as `{secret.HF_TOKEN}`.
Plans, names, records and reports are made from that scenario, so they never see a value. A value
is put back only to launch a trial, and is hidden again in whatever the trial says or writes.
"""

import json
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote, quote_plus, unquote

from numabench.errors import NumabenchError

REFERENCE = re.compile(r"\{secret\.([A-Za-z_][A-Za-z0-9_]*)}")
MASK = "***"

_SURE = re.compile(
    r"passw(or)?d|passphrase|secrets?(_|$)|credential|authorization"
    r"|(api|access|private)_?key(?!frame|word|point)|(api|access|auth|hf)_?token(?!iz|s)"
)
_LIKELY = frozenset({"token", "key", "pass", "pwd", "pat", "auth", "cookie", "sig"})
"""Words that may mark a secret. The rest of the name, and the value, decide whether they do."""
_OTHER_MEANING = frozenset(
    {"pad", "bos", "eos", "unk", "sep", "cls", "mask", "max", "min", "num", "per", "public"}
    | {"sort", "cache", "label", "feature", "input", "output", "signature", "rng", "prng"}
)
_ABOUT_A_SECRET = frozenset(
    {"file", "path", "dir", "sock", "name", "type", "mode", "size", "length", "count", "limit"}
)
"""Endings of names that tell where a secret is or what it is like, and so hold none."""
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_NO_SECRET = re.compile(
    r".?|(?i:true|false|yes|no|on|off|none|null|auto|default|enabled|disabled)"
    r"|\$\{?[A-Z_][A-Z0-9_]*}?|\$\(.*"  # A shell's variable or command.
    r"|.*\{(secret\.|args\.|batch}|instances?}|trial_dir}).*"  # A reference or a placeholder.
    r"|(~|\.{0,2})/.*\.\w+",  # A file.
    re.DOTALL,
)
_ORDINARY = re.compile(r"[a-z_]{1,11}|[-+.\de]{1,11}")
"""A plain word or a number."""
_SHORTEST = 6
"""The fewest characters of a value that is hidden. A shorter one turns up by chance."""
_HEAD = 16
"""How much of a secret's start identifies it in a message that was cut short."""

_IN_URL = re.compile(
    r"://(?P<token>[\w-]{20,512}(?=@|:@|:x-oauth-basic@))?(?(token)|[^/\s:\"]{0,256}:"
    r"(?P<password>[^/\s\"]{1,2048}(?=@)|(?!\d+/)(?:(?!://)[^\s\"@]){1,512}(?=@)))",
    re.ASCII,
)
_NAMED = re.compile(
    r"(?<![\w.-])(?:(--?[\w.-]+)[ \t]+(?!-)"
    r"""|([\w.-]+)["']?(?:=|:[ \t]+|:(?=["'])|(?<=[A-Z]):(?!/)))"""
)
"""What precedes a value: an option and a space, or a name and its `=` or colon."""
_VALUE = re.compile(
    r"""(?:["']?(?:Bearer|Basic|[Tt]oken) )(?P<scheme>[^\s"']+)"""
    r"""|"(?P<double>(?:\\.|[^"\\])*)"|'(?P<single>[^']*)'|(?P<bare>[^\s"'&;]+)"""
)
_ASSIGNMENT = re.compile(r"([\w.-]+)=(.*)", re.DOTALL)
_CHUNK, _OVERLAP = 2**20, 2**14


class Found(NamedTuple):
    """A secret in a text."""

    name: str
    start: int
    end: int


@lru_cache(4096)
def _words(name: str) -> tuple[str, ...]:
    return tuple(word.lower() for word in _WORD.findall(name))


def is_secret_name(name: str) -> bool:
    """Whether a variable, argument or option of this name usually holds a secret."""
    words = _words(name)
    if not words or words[-1] in _ABOUT_A_SECRET or name == "PWD":
        return False
    likely = not _LIKELY.isdisjoint(words) and _OTHER_MEANING.isdisjoint(words)
    return likely or bool(_SURE.search("_".join(words)))


def is_secret(name: str, value: str) -> bool:
    """Whether this value is a secret. `USE_TOKEN=1` and `--key image` hold none."""
    if not is_secret_name(name) or _NO_SECRET.fullmatch(value):
        return False
    if value.startswith("/") and os.access(value, os.F_OK):
        return False
    if _SURE.search("_".join(_words(name))):
        return True
    return len(value) >= _SHORTEST and not (name.islower() and _ORDINARY.fullmatch(value))


def find_secrets(text: str, name: str = "") -> list[Found]:
    """The secrets in a text that is given under `name`, in order.

    That is all of the text if the name marks it as secret. Otherwise it is the passwords of its
    URLs, and what follows a secret's name, as in `--token X`, `?api_key=X` or `"password": "X"`.
    """
    if is_secret(name, text):
        return [Found(name, 0, len(text))]
    if (assigned := _ASSIGNMENT.fullmatch(text)) and is_secret(*assigned.groups()):
        return [Found(assigned[1], *assigned.span(2))]
    found = [Found(f"{_variable(name) or 'URL'}_PASSWORD", *span) for span in _url_passwords(text)]
    for named in _NAMED.finditer(text):
        own = named[1] or named[2]
        if is_secret_name(own) and (value := _VALUE.match(text, named.end())):
            start, end = value.span(value.lastgroup or 0)
            is_apart = all(end <= one.start or one.end <= start for one in found)
            if is_apart and is_secret(own, text[start:end]):
                found.append(Found(own, start, end))
    return sorted(found, key=lambda one: one.start)


def _url_passwords(text: str) -> Iterator[tuple[int, int]]:
    for url in _IN_URL.finditer(text):
        if not _NO_SECRET.fullmatch(url[url.lastgroup or 0]):
            yield url.span(url.lastgroup or 0)


def _replaced(text: str, found: Iterable[Found], by: Callable[[str, str], str]) -> str:
    """The text with `by(name, value)` in place of each secret. Overlapping ones count as one."""
    parts, done = [], 0
    for name, start, end in sorted(found, key=lambda one: (one.start, -one.end)):
        if start >= done:
            parts += [text[done:start], by(name, text[start:end])]
        done = max(done, end)
    return "".join([*parts, text[done:]])


def masked(text: str) -> str:
    """The text without the secrets that can be told from their names or their place in a URL."""
    return _replaced(text, find_secrets(text), lambda *_: MASK)


def references_in(value: object) -> list[str]:
    """The names of the secrets that a text, or any part of another value, refers to."""
    return list(dict.fromkeys(REFERENCE.findall(str(value))))


def with_variables(text: str, form: str, literal: Callable[[str], str] = str) -> str:
    """The text with each reference written as `form % name`, and the rest through `literal`."""
    parts = enumerate(REFERENCE.split(text))
    return "".join(form % part if n % 2 else literal(part) for n, part in parts if part)


def _variable(name: str) -> str:
    """The name, changed so that any shell accepts it as that of a variable."""
    if name.isascii() and name.isidentifier() and not name.islower():
        return name
    return re.sub(r"^(?=\d)", "_", re.sub(r"\W+", "_", name, flags=re.ASCII).strip("_").upper())


@lru_cache(1)
def _secrets_of(environment: tuple[tuple[str, str], ...]) -> dict[str, str]:
    secrets = {}
    for variable, text in environment:
        for name, start, end in find_secrets(text, variable):
            own, name = _variable(variable), _variable(name)
            name = name if name.startswith(own) else f"{own}_{name}"
            while name in secrets:
                name += "_"
            secrets[name] = text[start:end]
    return secrets


def _in_environment() -> dict[str, str]:
    return _secrets_of(tuple(os.environ.items()))


def _spellings(value: str) -> set[str]:
    """The ways in which programs print a value: escaped, as part of a URL, or line by line."""
    escaped = [repr(value)[1:-1], repr(os.fsencode(value))[2:-1], json.dumps(value)[1:-1]]
    in_url = [quote(os.fsencode(value), safe=""), quote_plus(os.fsencode(value)), unquote(value)]
    parts = [*value.splitlines(), " ".join(value.split())]
    if inner := _VALUE.match(value):  # Without its quotes, or the `Bearer` before it.
        parts.append(inner[inner.lastgroup or 0])
    spellings = {one.strip() for one in (value, *escaped, *in_url, *parts)}
    return {one for one in spellings if len(one) >= _SHORTEST}


def _occurrences(text: str, spellings: Iterable[str]) -> Iterator[Found]:
    yield from (Found("", *span) for span in _url_passwords(text))
    for spelling in spellings:
        start = -1
        while (start := text.find(spelling[:_HEAD], start + 1)) >= 0:
            end = min(start + len(spelling), len(text))
            differing = (at for at in range(start, end) if text[at] != spelling[at - start])
            yield Found("", start, next(differing, end))


class Secrets:
    """The values that references stand for, by name. They are kept in memory only."""

    def __init__(self) -> None:
        self.values: dict[str, str] = {}

    def forget(self) -> None:
        """Drop all values, so that a command's secrets get the same names each time it runs."""
        self.values.clear()

    def refer_to(self, name: str, value: str) -> str:
        """Keep a value, and return its reference. Further values of one name are numbered."""
        first = _variable(name)
        names = (first if number == 1 else f"{first}_{number}" for number in count(1))
        free = next(one for one in names if self.values.setdefault(one, value) == value)
        return f"{{secret.{free}}}"

    def take_from_environment(self, names: Iterable[str]) -> None:
        """Keep the variables of these names, where they are set and no value is known yet."""
        for name in names:
            if value := os.environ.get(name) or _in_environment().get(name):
                self.values.setdefault(name, value)

    def with_references(self, text: str, name: str = "") -> str:
        """The text, with a reference in place of each secret that `find_secrets` finds."""
        return _replaced(text, find_secrets(text, name), self.refer_to)

    def recognisable(self) -> dict[str, str]:
        """The names of the known values that are too unusual to occur by chance, by value."""
        known = [*self.values.items(), *_in_environment().items()]
        return {
            value: name
            for name, value in reversed(known)
            if len(value) >= _SHORTEST and not _ORDINARY.fullmatch(value)
        }

    def with_references_to(self, names: Mapping[str, str], text: str) -> str:
        """The text, with a reference in place of each of the values that `names` has as keys."""
        for value in sorted(filter(text.__contains__, names), key=len, reverse=True):
            parts = re.split(r"(\{(?:secret|args)\.[^{}]*})", text)
            for index in range(0, len(parts), 2):
                if value in parts[index]:
                    parts[index] = parts[index].replace(value, self.refer_to(names[value], value))
            text = "".join(parts)
        return text

    def reveal(self, value: Any) -> Any:
        """A text, list or mapping with the real values in place of its references."""
        if isinstance(value, dict):
            return {key: self.reveal(item) for key, item in value.items()}
        if isinstance(value, list):
            return list(map(self.reveal, value))
        if not isinstance(value, str):
            return value
        self.require(references_in(value))
        return REFERENCE.sub(lambda reference: self.values[reference[1]], value)

    def require(self, names: Iterable[str]) -> None:
        for name in names:
            if name not in self.values:
                raise NumabenchError(
                    f"the secret {name} is never stored, and no variable of that name is set; "
                    f"run: export {name}=..."
                )

    def _spellings(self) -> set[str]:
        values = {*self.values.values(), *_in_environment().values()}
        return {spelling for value in values for spelling in _spellings(value)}

    def hide(self, text: str) -> str:
        """The text without known values, the environment's secrets, and passwords in URLs."""
        return _replaced(text, _occurrences(text, self._spellings()), lambda *_: MASK)

    def hide_in_file(self, path: Path) -> None:
        """Overwrite what `hide` would hide with as many stars. Others may go on appending."""
        # In Latin-1, a character is a byte, so a place in the text is a place in the file.
        spellings = [os.fsencode(one).decode("latin-1") for one in self._spellings()]
        with suppress(FileNotFoundError, PermissionError), path.open("r+b", 0) as file:
            for offset in range(0, path.stat().st_size, _CHUNK):
                text = os.pread(file.fileno(), _CHUNK + _OVERLAP, offset).decode("latin-1")
                for _, start, end in _occurrences(text, spellings):
                    if start < _CHUNK:
                        os.pwrite(file.fileno(), b"*" * (end - start), offset + start)

    def hide_in_folder(self, folder: Path) -> None:
        """Hide secrets in the logs and text files under a folder."""
        for parent, _, names in os.walk(folder):
            for path in (Path(parent, name) for name in names):
                with suppress(FileNotFoundError, PermissionError):
                    if _is_own_text(path):
                        self.hide_in_file(path)


def _is_own_text(path: Path) -> bool:
    """Whether a file may be overwritten with stars: it is text, and is not linked elsewhere."""
    if path.is_symlink() or not path.is_file() or path.stat().st_nlink > 1:
        return False
    with path.open("rb") as file:
        return path.suffix == ".log" or b"\0" not in file.read(_OVERLAP)


SECRETS = Secrets()
"""The secrets of the command that is running."""
