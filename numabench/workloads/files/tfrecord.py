"""Whether a TFRecord file is whole, without TensorFlow."""

from __future__ import annotations

from pathlib import Path

from numabench.errors import NumabenchError

MOST_RECORDS = 100_000
_LENGTH_BYTES, _CHECKSUM_BYTES = 8, 4


def unreadable(path: Path, cause: str) -> NumabenchError:
    return NumabenchError(
        f"{path}: not a readable TFRecord file ({cause}); write it with tf.io.TFRecordWriter, and "
        "end its name in .gz if it is compressed"
    )


def refuse_cut_short(path: Path) -> None:
    """Refuse a file that ends within a record: a length, its bytes, and a checksum of each."""
    size = path.stat().st_size
    with path.open("rb") as file:
        for number in range(1, MOST_RECORDS + 1):
            if not (length := file.read(_LENGTH_BYTES)):
                return
            end = file.tell() + int.from_bytes(length, "little") + 2 * _CHECKSUM_BYTES
            if end > size:
                raise unreadable(path, f"it ends within record {number}")
            file.seek(end)
