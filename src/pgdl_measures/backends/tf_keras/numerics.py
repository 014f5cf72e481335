"""The settings under which a GPU gives the CPU's values. Every pass and trace runs inside them."""

import contextlib
import os
from typing import Any, Iterator

import tensorflow as tf

from .hooks import setting


@contextlib.contextmanager
def exact(model: Any = None) -> Iterator[None]:
    """Compute in full float32, and without cuDNN's kernels for the model's recurrent layers.

    Those refuse most masks and have no second derivative. NVIDIA_TF32_OVERRIDE=1 allows TF32.
    """
    with contextlib.ExitStack() as stack:
        options = tf.config.experimental
        has_tf32 = getattr(options, "tensor_float_32_execution_enabled", bool)()
        if has_tf32 and os.environ.get("NVIDIA_TF32_OVERRIDE") != "1":
            stack.callback(options.enable_tensor_float_32_execution, True)
            options.enable_tensor_float_32_execution(False)
        if model is not None:
            is_keras_3 = hasattr(tf.keras, "StatelessScope")
            for layer in model._flatten_layers() if is_keras_3 else model.submodules:
                switches = {"use_cudnn", "_could_use_gpu_kernel"} & set(vars(layer))
                stack.enter_context(setting(layer, dict.fromkeys(switches, False)))
        yield
