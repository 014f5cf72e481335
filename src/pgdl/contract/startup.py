"""Starting TensorFlow in a process that the kit owns."""

import contextlib
import gc
import os
import sys
from typing import Iterator


def import_quietly() -> None:
    """Import TensorFlow without its start-up messages, to take no more of a GPU than it needs."""
    if "tensorflow" not in sys.modules:
        os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")
        with _silenced_stderr():
            import tensorflow as tf

            tf.config.list_physical_devices()


def start_tensorflow(threads: int = 0) -> None:
    """Import TensorFlow and set it up for exact, quick work. 0 threads means every core."""
    if "tensorflow" in sys.modules:
        return
    os.environ["KERAS_BACKEND"] = "tensorflow"
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    # TensorFlow leaves oneDNN off on some processors where it halves a convolution's time.
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")
    os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")
    # For an entry's own passes. TF32 keeps 10 bits of each factor, which moves values.
    os.environ.setdefault("NVIDIA_TF32_OVERRIDE", "0")
    with _silenced_stderr(), _uncollected():
        import tensorflow as tf

        if threads:
            tf.config.threading.set_intra_op_parallelism_threads(threads)
            tf.config.threading.set_inter_op_parallelism_threads(1)
        tf.config.list_physical_devices()  # the search for a GPU is the noisiest part
    tf.get_logger().setLevel("ERROR")


@contextlib.contextmanager
def _uncollected() -> Iterator[None]:
    """Keep the collector off TensorFlow's own objects, now and when Keras runs it after a model."""
    gc.disable()
    try:
        yield
    finally:
        if sys.version_info >= (3, 7):
            gc.freeze()  # novermin
        gc.enable()


@contextlib.contextmanager
def _silenced_stderr() -> Iterator[None]:
    # The noise comes from C++, so it has to be stopped at the file descriptor.
    saved = os.dup(2)
    with open(os.devnull, "w") as nowhere:
        os.dup2(nowhere.fileno(), 2)
    try:
        yield
    finally:
        os.dup2(saved, 2)
        os.close(saved)
