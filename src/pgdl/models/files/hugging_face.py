"""A folder that Hugging Face's `save_pretrained` wrote: a whole classifier, or a peft adapter."""

import re
from pathlib import Path
from typing import Any

from pgdl.contract.errors import PgdlError, listing
from pgdl.models.adapters.hugging_face import SAFELY, failure_named, tokenizer_in

_HEAD = re.compile(r"\.(classifier|score)(\.out_proj)?\.weight$")


def read_pretrained(folder: Path) -> Any:
    import transformers

    with failure_named(str(folder), "model"):
        config = transformers.AutoConfig.from_pretrained(folder, **SAFELY)
        (name, *_) = config.architectures or ["model of no stated kind"]
        if not name.endswith(("ForSequenceClassification", "ForImageClassification")):
            raise ValueError(f"it is a {name}, and the measures are for text and image classifiers")
        model, report = getattr(transformers, name).from_pretrained(
            folder, output_loading_info=True, **SAFELY
        )
    if missing := sorted(report["missing_keys"]):
        raise PgdlError(f"{folder}: has no weights for {listing(missing)}, which would be random.")
    return model


def read_adapter(folder: Path) -> Any:
    """A peft adapter on its base model, which must be on disk."""
    import transformers

    if not any((folder / f"adapter_model.{kind}").is_file() for kind in ("safetensors", "bin")):
        # peft would take the folder's name for that of a repository, and fetch from there.
        raise PgdlError(
            f"{folder}: has no adapter_model.safetensors. Restore the adapter's weights."
        )
    with failure_named(str(folder), "peft adapter"):
        import peft

        source = peft.PeftConfig.from_pretrained(str(folder)).base_model_name_or_path
        weights = peft.load_peft_weights(str(folder), "cpu")
    with failure_named(str(folder), f"adapter's base model {source!r} from disk"):
        home = folder if (folder / "config.json").exists() else source
        config = transformers.AutoConfig.from_pretrained(home, **SAFELY)
        heads = [len(tensor) for name, tensor in weights.items() if _HEAD.search(name)]
        config.num_labels = heads[0] if heads else config.num_labels
        reads_texts = type(config) in transformers.MODEL_FOR_SEQUENCE_CLASSIFICATION_MAPPING
        kind = f"AutoModelFor{'Sequence' if reads_texts else 'Image'}Classification"
        base, report = getattr(transformers, kind).from_pretrained(
            source, config=config, output_loading_info=True, ignore_mismatched_sizes=True, **SAFELY
        )
    unset = {*report["missing_keys"], *(name for name, *_ in report["mismatched_keys"])}
    if missing := sorted(unset - {name.removeprefix("base_model.model.") for name in weights}):
        raise PgdlError(
            f"{folder}: neither the adapter nor its base has {listing(missing)}, which would be "
            "random. Save the model after merge_and_unload()."
        )
    has_own = any(folder.glob("tokenizer*")) or any(folder.glob("*processor_config.json"))
    home = str(folder if has_own else source)
    if reads_texts and getattr(config, "pad_token_id", None) is None:  # which peft does not save
        base.config.pad_token_id = tokenizer_in(home).pad_token_id
    with failure_named(str(folder), "peft adapter"):
        model = peft.PeftModel.from_pretrained(base, str(folder), local_files_only=True)
    base.name_or_path = home
    return model
