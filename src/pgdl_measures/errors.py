"""What a measure can have to say instead of a number."""

import difflib
import re
from typing import Iterable

# The frameworks' errors, by name since neither may be installed. Some have no type of their own.
_OUT_OF_MEMORY = ("MemoryError", "OutOfMemoryError", "ResourceExhaustedError")
_ALLOCATION_FAILED = re.compile(
    r"_STATUS_ALLOC_FAILED|can't allocate memory|CUDA error: out of memory"
)
_CUDA_FAILED = re.compile(r"CUDA error|CUDA_ERROR_|CU(DNN|BLAS)_STATUS_")
_WRONG_DEVICE = re.compile(r"on the same device|not on the expected device")


class MeasureError(ValueError):
    """The ValueError for a bad expression, option, model or data set."""


class WrongShape(MeasureError):
    """The model cannot take inputs like the data's."""


class NotFinite(MeasureError):
    """The model gave NaN or an infinity."""


class NotApplicable(MeasureError):
    """The MeasureError to raise when a measure has no meaning for its model or its data."""


def nearest(given: str, known: Iterable[str]) -> str:
    """A sentence that offers the closest known name, or nothing."""
    matches = difflib.get_close_matches(given.lower(), list(known), n=1)
    return f" Did you mean {matches[0]!r}?" if matches else ""


def is_out_of_memory(error: BaseException) -> bool:
    return type(error).__name__ in _OUT_OF_MEMORY or bool(_ALLOCATION_FAILED.search(str(error)))


def is_fatal_to_device(error: BaseException) -> bool:
    """Return whether this process can no longer use its GPU, as after a device-side assert."""
    return type(error).__name__ == "AcceleratorError" or bool(_CUDA_FAILED.search(str(error)))


def is_device_error(error: BaseException) -> bool:
    """Return whether the error is the device's, and so says nothing about the model."""
    is_misplaced = bool(_WRONG_DEVICE.search(str(error)))
    return is_misplaced or is_fatal_to_device(error) or is_out_of_memory(error)
