"""Reading a run back from its folder."""

import json
from pathlib import Path
from typing import Annotated

from pydantic import BeforeValidator, Field, TypeAdapter

from numabench.errors import NumabenchError
from numabench.store.migrations.records import migrated
from numabench.store.migrations.secrets import SecretFilter
from numabench.store.records import FORMAT, Header, Record
from numabench.store.run import Run
from numabench.store.steps import STEPS_FILE
from numabench.store.validation import RecordChecker

HEADER_FILE = "run.json"
RECORDS_FILE = "records.jsonl"
HEADER = TypeAdapter(Header)
RECORD: TypeAdapter[Record] = TypeAdapter(
    Annotated[Record, Field(discriminator="kind"), BeforeValidator(migrated)]
)


def read_run(folder: Path) -> Run:
    without_secrets = SecretFilter()
    run = Run(folder, read_header(folder, without_secrets))
    path, checker = folder / RECORDS_FILE, RecordChecker(run)
    with path.open("rb") as file:
        for number, line in enumerate(file, 1):
            if not line.endswith(b"\n"):
                break  # The runner was killed, or the disk filled up, while it wrote this.
            try:
                record = RECORD.validate_json(without_secrets(line))
            except ValueError:
                raise _damaged(path, number, "it is not a record that numabench writes") from None
            if fault := checker.fault(record):
                raise _damaged(path, number, fault)
            run.add(record)
    return run


def _damaged(path: Path, line: int, fault: str) -> NumabenchError:
    return NumabenchError(
        f"{path}:{line}: this record is damaged: {fault}; restore the file, or delete the lines "
        "from this one on to keep the earlier rounds"
    )


def read_header(folder: Path, without_secrets: SecretFilter | None = None) -> Header:
    path, without_secrets = folder / HEADER_FILE, without_secrets or SecretFilter()
    for name in (HEADER_FILE, RECORDS_FILE, STEPS_FILE):
        if not (folder / name).is_file():
            raise NumabenchError(
                f"{folder}: not the folder of a run, since it has no {name}; give one such as "
                "results/NAME/TIME"
            )
    try:
        if json.loads(path.read_bytes())["format"] > FORMAT:
            raise NumabenchError(f"{folder}: a newer numabench wrote this run; upgrade to read it")
        header = HEADER.validate_json(without_secrets(path.read_bytes()))
        variants = {variant.name: variant for variant in header.variants}
        if not variants or not all(variants[v.baseline].is_baseline for v in header.variants):
            raise ValueError("a variant has no baseline")
        return header
    except (ValueError, LookupError, TypeError):
        raise NumabenchError(f"{path}: the file is damaged; restore it from a copy") from None
