"""Keras 2 and Keras 3 on TensorFlow."""

import os

from ...errors import MeasureError

# TensorFlow reads these as it starts on a GPU. The other settings are in numerics.py.
os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")
os.environ.setdefault("TF_CUDNN_DETERMINISTIC", "1")


def require_tensorflow_backend(backend: str) -> None:
    if backend != "tensorflow":
        raise MeasureError(
            f"Keras is set to run on {backend}, but the kit measures Keras models on TensorFlow "
            "alone. Save the model as .keras and give the file to the pgdl command, or set "
            "KERAS_BACKEND=tensorflow before Keras is imported."
        )
