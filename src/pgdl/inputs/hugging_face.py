"""A `save_pretrained` folder: its classifier, and how it prepares texts and images."""

import contextlib
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from pgdl.contract.errors import PgdlError, listing
from pgdl.inputs.arrays import Arrays
from pgdl.inputs.image_folders import Decoding, ImageFolder
from pgdl.inputs.texts import Tokens, tokens_of
from pgdl.inputs.torch_files import on_best_device
from pgdl.support.notes import Remark

try:
    import transformers
except ImportError:
    raise PgdlError(
        "this model needs Hugging Face's library: run `pip install transformers`."
    ) from None

_SAFELY: dict[str, Any] = {"local_files_only": True, "trust_remote_code": False}


def read_pretrained(folder: Path) -> Any:
    with _reading(str(folder), "model"):
        config = transformers.AutoConfig.from_pretrained(folder, **_SAFELY)
        (name, *_) = config.architectures or ["model of no stated kind"]
        if not name.endswith(("ForSequenceClassification", "ForImageClassification")):
            raise ValueError(f"it is a {name}, and the measures are for text and image classifiers")
        model, report = getattr(transformers, name).from_pretrained(
            folder, output_loading_info=True, **_SAFELY
        )
    if missing := sorted(report["missing_keys"]):
        raise PgdlError(f"{folder}: has no weights for {listing(missing)}, which would be random.")
    return on_best_device(model)


def tokenized(source: str, texts: list[str]) -> list[Tokens]:
    with _reading(source, "tokenizer"):
        tokenizer = transformers.AutoTokenizer.from_pretrained(source, **_SAFELY)
        if len(tokenizer) <= len(tokenizer.all_special_tokens):
            raise ValueError("there is none. Save it there with tokenizer.save_pretrained")
        config = transformers.AutoConfig.from_pretrained(source, **_SAFELY)
        longest = min(tokenizer.model_max_length, getattr(config, "max_position_embeddings", 2**20))
        return tokens_of(tokenizer(texts, truncation=True, max_length=longest))


def processed_images(source: str, images: ImageFolder) -> Any:
    """A function that fetches some rows, resized and scaled by the model's own processor."""
    with _reading(source, "image processor"):
        processor = transformers.AutoImageProcessor.from_pretrained(source, **_SAFELY)
    labels = class_order(source, images.classes)[images.labels]

    def fetch(rows: np.ndarray) -> Arrays:
        pixels = (Image.fromarray(images.pixels(row, Decoding(channels=3))) for row in rows)
        x = [processor(image, return_tensors="pt")["pixel_values"][0].numpy() for image in pixels]
        return np.stack(x), labels[rows]

    return fetch


def class_order(source: str, names: list[str]) -> np.ndarray:
    """The model's own number for each class if it knows them all by name, else their order."""
    with _reading(source, "config"):
        labels = transformers.AutoConfig.from_pretrained(source, **_SAFELY).id2label
    numbers = {str(name).casefold(): number for number, name in labels.items()}
    if all(name.casefold() in numbers for name in names):
        return np.array([numbers[name.casefold()] for name in names])
    warnings.warn(f"classes numbered in this order: {listing(names, 20)}.", Remark, stacklevel=1)
    return np.arange(len(names))


@contextlib.contextmanager
def _reading(source: str, what: str) -> Iterator[None]:
    logging: Any = transformers.logging
    has_bars = logging.is_progress_bar_enabled()
    logging.disable_progress_bar()
    try:
        yield
    except Exception as error:  # a damaged or foreign folder fails in every kind of way
        cause = " ".join(str(error).split())[:300].rstrip(".")
        raise PgdlError(f"{source}: cannot read its {what}: {cause}.") from None
    finally:
        if has_bars:
            logging.enable_progress_bar()
