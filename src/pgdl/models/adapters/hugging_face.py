"""Hugging Face's classifiers, and how they prepare texts and images."""

import contextlib
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any

import numpy as np
from PIL import Image

from pgdl.contract.errors import PgdlError
from pgdl.data.arrays import as_numpy
from pgdl.data.labels import Numbers
from pgdl.data.sources.tokens import text_examples, tokens_of
from pgdl.models.model import ACCURACY_SAMPLE, REGRESSOR, Model
from pgdl_measures.errors import NotFinite
from pgdl_measures.examples import Examples

try:
    import torch
    import transformers
except ImportError:
    raise PgdlError(
        "this model needs Hugging Face's library: run `pip install transformers`."
    ) from None

from pgdl_measures.backends.torch.state import borrowed
from pgdl_measures.backends.torch.text import takes_segments

TOKENS_AT_ONCE = 4096
SAFELY: dict[str, Any] = {"local_files_only": True, "trust_remote_code": False}


class PretrainedTexts(Model):
    takes_arrays = False
    reads_texts = True

    def scores(self, batch: Any) -> np.ndarray:
        """Texts of one length go together, so that the model is called with no padding at all."""
        encoded = self._encoded(batch)
        device = self.model.device
        lengths = np.array(list(map(len, encoded["input_ids"])))
        scores = np.zeros((len(batch), self._class_count()))
        with borrowed(self.model, device):
            for length in np.unique(lengths):
                alike = np.flatnonzero(lengths == length)
                for rows in np.array_split(
                    alike, min(len(alike), 1 + len(alike) * length // TOKENS_AT_ONCE)
                ):
                    inputs = {
                        k: torch.tensor([v[r] for r in rows]).to(device) for k, v in encoded.items()
                    }
                    logits = as_numpy(self.model(**inputs).logits)
                    if not np.isfinite(logits).all():
                        raise NotFinite(
                            "the model's outputs are NaN or infinite. Check its weights."
                        )
                    scores[rows, -logits.shape[1] :] = logits
        return scores

    def _encoded(self, texts: Any) -> dict[str, Any]:
        positions = getattr(self.model.config, "max_position_embeddings", 0)
        longest = min(self._tokenizer.model_max_length, positions if positions > 0 else 2**20)
        texts = [text if isinstance(text, tuple) else str(text) for text in texts]
        encoded = self._tokenizer(texts, truncation=True, max_length=longest)
        unread = () if takes_segments(self.model) else ("token_type_ids",)
        return {name: values for name, values in encoded.items() if name not in unread}

    @cached_property
    def _tokenizer(self) -> Any:
        if self.preparation.divide_by != 1:
            raise PgdlError("token ids cannot be divided. Leave out divide_by.")
        return self.data.cached(
            "tokenizer", self._input_key(), lambda: tokenizer_in(self._input_key())
        )

    def _examples(self, numbers: Numbers) -> Examples:
        y = np.array(numbers)[self.data.labels.codes]
        return text_examples(tokens_of(self._encoded(self.data.inputs)), y)

    def _input_key(self) -> str:
        return str(self.model.name_or_path)

    def _class_count(self) -> int:
        if self.model.config.num_labels == 1 and self._is_regressor():
            raise PgdlError(REGRESSOR)
        return max(2, int(self.model.config.num_labels))

    def _batch_size(self, inputs: Any) -> int:
        return ACCURACY_SAMPLE


class PretrainedImages(Model):
    """Files of images are resized and scaled by the model's own processor."""

    def _decoder(self) -> Callable[[Any, np.ndarray], np.ndarray]:
        with failure_named(self._input_key(), "image processor"):
            processor = transformers.AutoImageProcessor.from_pretrained(self._input_key(), **SAFELY)

        def decode(images: Any, rows: np.ndarray) -> np.ndarray:
            pixels = map(Image.fromarray, images.pictures(rows))
            made = (processor(image, return_tensors="pt")["pixel_values"][0] for image in pixels)
            return np.stack([image.numpy() for image in made])

        return decode

    def _input_key(self) -> str:
        return str(self.model.name_or_path)


def tokenizer_in(source: str) -> Any:
    with failure_named(source, "tokenizer"):
        tokenizer = transformers.AutoTokenizer.from_pretrained(source, **SAFELY)
        if len(tokenizer) <= len(tokenizer.all_special_tokens):
            raise ValueError("there is none. Save it there with tokenizer.save_pretrained")
    return tokenizer


@contextlib.contextmanager
def failure_named(source: str, what: str) -> Iterator[None]:
    logging: Any = transformers.logging
    has_bars = logging.is_progress_bar_enabled()
    logging.disable_progress_bar()
    try:
        with torch.random.fork_rng([]):  # which building a model draws from
            yield
    except Exception as error:  # a damaged or foreign folder fails in every kind of way
        cause = " ".join(str(error).split())[:300].rstrip(".")
        raise PgdlError(f"{source}: cannot read its {what}: {cause}.") from None
    finally:
        if has_bars:
            logging.enable_progress_bar()
