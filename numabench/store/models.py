"""The converted models that a run keeps, for its recipes to load."""

import shutil
from collections.abc import Iterable
from pathlib import Path

from numabench.plan.records import Planned
from numabench.workloads.cache import filling


def keep_models(folder: Path, variants: Iterable[Planned]) -> None:
    for variant in variants:
        if variant.kept_model and variant.compiled:
            kept = folder / variant.kept_model
            if not kept.exists():
                with filling(kept.parent) as ready:
                    for file in Path(variant.compiled).glob(f"{kept.stem}.*"):
                        shutil.copyfile(file, ready / file.name)
