"""A SavedModel's folder, its tag sets and its signatures."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from google.protobuf.message import DecodeError

from numabench.errors import NumabenchError
from numabench.workloads.files.protobuf import Message
from numabench.workloads.files.signatures import choose_signature
from numabench.workloads.inputs.input_spec import InputSpec

WARMUP_FILE = "assets.extra/tf_serving_warmup_requests"
WEIGHTS_ONLY = (
    "it holds only weights, not a model; write a function that builds the model and loads them, "
    "and give that as file.py:function"
)
_GRAPH_FILES = ("saved_model.pb", "saved_model.pbtxt")
# The numbers of fields in TensorFlow's saved_model.proto, meta_graph.proto and tensor_shape.proto.
_META_GRAPHS, _META_INFO, _TAGS, _SIGNATURES, _OBJECT_GRAPH = 2, 1, 4, 5, 7
_INPUTS, _TENSOR_NAME, _DTYPE, _SHAPE, _DIMENSIONS, _SIZE, _UNKNOWN_RANK = 1, 1, 2, 3, 2, 1, 3
_STRING_DTYPE, _UNKNOWN_SIZE = 7, 2**64 - 1


@dataclass(frozen=True)
class Choice:
    """The part of a SavedModel that is measured."""

    folder: Path
    tags: tuple[str, ...]
    signature: str
    signature_def: bytes
    object_graph: bytes
    """The serialised object graph, which is empty in a model from TensorFlow 1."""

    def dense_inputs(self) -> dict[str, InputSpec] | None:
        """The signature's inputs, unless some may be parts of a ragged or sparse tensor."""
        infos = {n: Message(i) for n, i in Message(self.signature_def).mapping(_INPUTS).items()}
        if any(f"{name}_1" in infos or not infos[name].text(_TENSOR_NAME) for name in infos):
            return None
        return {name: _input_spec(infos[name]) for name in sorted(infos)}


def _input_spec(info: Message) -> InputSpec:
    shape = info.child(_SHAPE)
    sizes = [sum(dimension.values(_SIZE)) for dimension in shape.children(_DIMENSIONS)]
    known = tuple(None if size == _UNKNOWN_SIZE else size for size in sizes)
    dtype = "string" if info.values(_DTYPE) == [_STRING_DTYPE] else "float32"
    return InputSpec(None if any(shape.values(_UNKNOWN_RANK)) else known, dtype)


def newest_version(path: Path) -> Path | None:
    """The highest numbered folder of a model that is laid out for TensorFlow Serving."""
    if not path.is_dir() or _holds_graph(path):
        return None
    versions = [one for one in path.iterdir() if one.name.isdecimal() and _holds_graph(one)]
    return max(versions, key=lambda one: int(one.name), default=None)


def _holds_graph(folder: Path) -> bool:
    return any((folder / name).is_file() for name in _GRAPH_FILES)


def folder_of(path: Path) -> Path:
    folder = path.parent if path.name in _GRAPH_FILES else newest_version(path) or path
    if _holds_graph(folder):
        return folder
    is_checkpoint = folder.suffix in (".index", ".ckpt") or folder.name == "checkpoint"
    if is_checkpoint or (folder.is_dir() and any(folder.glob("*.index"))):
        raise NumabenchError(WEIGHTS_ONLY)
    raise NumabenchError(
        "not a readable SavedModel (it has no saved_model.pb, and no numbered folder that has "
        "one); correct 'model'"
    )


def read_graph_file(folder: Path) -> bytes | None:
    """The bytes of `saved_model.pb`, or `None` for the text format, which takes TensorFlow."""
    file = folder / _GRAPH_FILES[0]
    return file.read_bytes() if file.is_file() else None


def choose(folder: Path, graph_file: bytes, tags: Sequence[str], signature: str | None) -> Choice:
    graphs = _meta_graphs(graph_file)
    wanted = set(tags) or ({"serve"} if len(graphs) > 1 else set(next(iter(graphs))))
    chosen = next((one for one in graphs if set(one) == wanted), None)
    if chosen is None:
        raise NumabenchError(
            f"there is no tag set [{', '.join(sorted(wanted))}]; set 'tags' to one of "
            + ", ".join(f"[{', '.join(one)}]" for one in graphs)
        )
    signatures = graphs[chosen].mapping(_SIGNATURES)
    names = sorted(name for name in signatures if not name.startswith("__saved_model"))
    if not names:
        raise NumabenchError("it has no signature; save it with 'signatures='")
    name = choose_signature(names, signature)
    object_graph = b"".join(graphs[chosen].values(_OBJECT_GRAPH))
    return Choice(folder, chosen, name, signatures[name], object_graph)


def _meta_graphs(graph_file: bytes) -> dict[tuple[str, ...], Message]:
    try:
        graphs = Message(graph_file).children(_META_GRAPHS)
        if not graphs:
            raise DecodeError
        return {
            tuple(tag.decode() for tag in graph.child(_META_INFO).values(_TAGS)): graph
            for graph in graphs
        }
    except (DecodeError, TypeError, UnicodeError):
        raise NumabenchError(
            "not a readable SavedModel (its saved_model.pb is damaged or cut short); copy or save "
            "it again, or correct 'model'"
        ) from None
