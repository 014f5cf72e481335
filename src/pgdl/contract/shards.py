"""A task's examples: TFRecord shards of serialized tensors."""

from pathlib import Path
from typing import Any, Iterator, Sequence, Tuple

import numpy as np
import tensorflow as tf

from pgdl.contract.errors import PgdlError
from pgdl.contract.files import replacing
from pgdl.contract.tasks import shards_of

EXAMPLES_PER_SHARD = 5000
_RECORD_FRAME = 16  # bytes: the length, its checksum, and the content's checksum
_DAMAGED = "truncated or corrupt. Copy or download it again."


def load_dataset(task_folder: Path, split: str = "train") -> tf.data.Dataset:
    """The unbatched (input, label) pairs, shards in numeric order."""
    shards = shards_of(task_folder, split)
    if not shards:
        folder = task_folder / "dataset_1" / split
        raise PgdlError(f"{folder}: no shard_<n>.tfrecord files, so the {split}ing set is empty.")
    return _dataset(shards)


def read_batches(shard: Path, size: int = 256) -> Iterator[Tuple[np.ndarray, np.ndarray]]:
    """One shard's examples, with any damage reported against the file."""
    try:
        yield from _dataset([shard]).batch(size).as_numpy_iterator()
    except tf.errors.DataLossError:
        raise PgdlError(f"{shard}: {_DAMAGED}") from None
    except tf.errors.OpError as error:
        raise PgdlError(
            f"{shard}: expected float32 'inputs' of one shape and an int32 'output' in every "
            f"record. TensorFlow says: {error.message.splitlines()[0][-200:]}"
        ) from None


def read_arrays(task_folder: Path, split: str) -> Tuple[np.ndarray, np.ndarray]:
    batches = [batch for shard in shards_of(task_folder, split) for batch in read_batches(shard)]
    return np.concatenate([x for x, _ in batches]), np.concatenate([y for _, y in batches])


def write_shards(task_folder: Path, split: str, x: np.ndarray, y: np.ndarray) -> None:
    for number, start in enumerate(range(0, len(x), EXAMPLES_PER_SHARD)):
        path = task_folder / "dataset_1" / split / f"shard_{number}.tfrecord"
        rows = slice(start, start + EXAMPLES_PER_SHARD)
        try:
            with replacing(path) as scratch, tf.io.TFRecordWriter(str(scratch)) as writer:
                for inputs, label in zip(x[rows], y[rows]):
                    writer.write(_record(inputs, label))
        except tf.errors.OpError as error:
            raise PgdlError(f"{path}: cannot be written ({error.message}).") from None


def _record(inputs: Any, label: Any) -> Any:
    example = tf.train.Example()
    for key, value in (("inputs", np.float32(inputs)), ("output", np.int32(label))):
        tensor = tf.make_tensor_proto(value).SerializeToString()
        example.features.feature[key].bytes_list.value.append(tensor)
    return example.SerializeToString(deterministic=True)


def _dataset(shards: Sequence[Path]) -> tf.data.Dataset:
    for shard in shards:
        _require_whole(shard)
    return tf.data.TFRecordDataset([str(shard) for shard in shards]).map(_decode)


def _require_whole(shard: Path) -> None:
    """TensorFlow takes a cut inside a record's header for the end of the file."""
    size = shard.stat().st_size
    position = 0
    with shard.open("rb", buffering=0) as file:
        while position < size:
            file.seek(position)
            position += int.from_bytes(file.read(8), "little") + _RECORD_FRAME
    if position != size:
        raise PgdlError(f"{shard}: {_DAMAGED}")


@tf.autograph.experimental.do_not_convert
def _decode(record: Any) -> Tuple[Any, Any]:
    text = tf.io.FixedLenFeature([], tf.string)
    fields = tf.io.parse_single_example(record, {"inputs": text, "output": text})
    inputs = tf.io.parse_tensor(fields["inputs"], tf.float32)
    return inputs, tf.io.parse_tensor(fields["output"], tf.int32)
