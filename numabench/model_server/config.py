"""What `server.json` holds, and the variables that the server reads."""

from __future__ import annotations

import json
from dataclasses import asdict, dataclass
from pathlib import Path

CONFIG_FILE, LOADER_FILE, EXAMPLE_FILE = "server.json", "load_model.py", "example.json"
SOCKET = "MODEL_SERVER_SOCKET"
"""The variable that names the front's Unix socket, in a folder that only its owner can enter."""


@dataclass(frozen=True)
class Input:
    name: str
    dtype: str
    """NumPy's name for its type."""
    shape: list[int]
    """The input's sizes, with -1 for one that is open."""
    batch_axis: int | None
    fed_as: str | None
    """The runtime's name for the input, or `None` if the model never reads it."""


@dataclass(frozen=True)
class Config:
    name: str
    model_file: str
    inputs: list[Input]
    outputs: dict[str, int]
    """The position of each output in the list that a step returns."""
    batch_sizes: list[int]
    """The numbers of requests that a step can have. A merged step is padded to the next one."""
    batch_wait_s: float
    loads_each_size: bool
    """Whether the runtime is slow to change its batch size, so that each gets its own model."""

    @classmethod
    def read(cls, folder: Path) -> Config:
        fields = json.loads((folder / CONFIG_FILE).read_bytes())
        return cls(**fields | {"inputs": [Input(**one) for one in fields["inputs"]]})

    def as_json(self) -> str:
        return json.dumps(asdict(self), indent=1) + "\n"
