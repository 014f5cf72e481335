"""Weights in Keras 2's HDF5 layout, taken by position because the names vary."""

from pathlib import Path
from typing import Any, List, Optional, Sequence, Tuple

import h5py
import numpy as np

from pgdl.contract.errors import PgdlError
from pgdl.contract.files import replacing

TRAINED = "weights.hdf5"
INITIAL = "weights_init.hdf5"


def read_weights(
    path: Path, shapes: Optional[Sequence[Tuple[int, ...]]] = None
) -> List[np.ndarray]:
    """Return the arrays in a file, which must be finite and have any shapes that are given."""
    if not path.is_file():
        raise PgdlError(f"{path}: missing. Copy or download it again.")
    try:
        with h5py.File(str(path), "r") as file:
            root = file.get("model_weights", file)
            layers = [root[name] for name in root.attrs["layer_names"]]
            stored = [layer[name] for layer in layers for name in layer.attrs["weight_names"]]
            if shapes is not None:
                _require_fit(path, [array.shape for array in stored], shapes)
            arrays = [np.asarray(array, np.float32) for array in stored]
    except (OSError, KeyError, RuntimeError, TypeError) as error:
        raise PgdlError(
            f"{path}: truncated, corrupt or not Keras 2 weights ({error}). "
            "Copy or download it again."
        ) from None
    for position, array in enumerate(arrays):
        if not np.isfinite(array).all():
            raise PgdlError(
                f"{path}: array {position} holds NaN or infinite weights. Train the model again."
            )
    return arrays


def _require_fit(path: Path, stored: Sequence[Any], needed: Sequence[Any]) -> None:
    misfits = [
        f"array {position} has shape {has} where {needs} is needed"
        for position, (has, needs) in enumerate(zip(stored, needed))
        if has != needs
    ]
    if len(stored) != len(needed):
        misfits.insert(0, f"it holds {len(stored)} arrays where {len(needed)} are needed")
    if misfits:
        raise PgdlError(
            f"{path}: does not fit config.json: {misfits[0]}. Are the two from one model?"
        )


def write_weights(path: Path, model: Any) -> None:
    """Write a Sequential's weights so that TensorFlow 2.2's `load_weights` reads them."""
    layers = {f"layer_{i}": layer for i, layer in enumerate(model.layers) if layer.weights}
    with replacing(path) as scratch, h5py.File(str(scratch), "w") as file:
        file.attrs["backend"] = np.bytes_("tensorflow")
        file.attrs["keras_version"] = np.bytes_("2.3.0-tf")
        file.attrs["layer_names"] = np.array(list(layers), "S")
        for name, layer in layers.items():
            arrays = {f"weight_{i}": array for i, array in enumerate(layer.get_weights())}
            group = file.create_group(name)
            group.attrs["weight_names"] = np.array(list(arrays), "S")
            for key, array in arrays.items():
                group.create_dataset(key, data=array, track_times=False)
