"""Choosing the kind of classifier that suits a model and its training set."""

import functools
from typing import Any

from pgdl.contract.errors import PgdlError
from pgdl.inputs.data.image_folders import ImageFiles
from pgdl.inputs.data.training_set import InMemory, Table, Texts, TrainingSet
from pgdl.inputs.models.classifier import Classifier
from pgdl.inputs.models.keras_models import KerasClassifier
from pgdl.inputs.models.preparation import Preparation, preprocessed
from pgdl.inputs.models.scikit_learn import ScikitClassifier, estimator_in
from pgdl.inputs.models.text_functions import TextFunction
from pgdl_measures.backends import framework_of


def classifier_of(model: Any, data: TrainingSet, preparation: Preparation, seed: int) -> Classifier:
    if isinstance(data, InMemory) and (preprocess := preparation.preprocess) is not None:
        data = data.cached(
            "preprocessed", preprocess, functools.partial(preprocessed, data, preprocess)
        )
        preparation = preparation._replace(preprocess=None, done=data.unprepared)
    if estimator_in(model) is not None:
        return ScikitClassifier(model, data, preparation, seed)
    if not callable(model) or isinstance(model, type):
        raise PgdlError(
            "expected a Keras model, a PyTorch module, a fitted scikit-learn classifier, a "
            f"function or a path, found a {type(model).__name__}."
            + (
                " It has no classes_, so fit it, or give a function that returns its scores."
                if hasattr(model, "predict")
                else ""
            )
        )
    framework = framework_of(model)
    is_pretrained = framework == "torch" and bool(getattr(model, "name_or_path", None))
    if isinstance(data, Table) and data.word_columns:
        is_all_words = len(data.word_columns) == data.inputs.shape[1] and not data.faults
        data = data.texts() if is_pretrained or is_all_words else data
    if is_pretrained and isinstance(data, Texts | ImageFiles):
        from pgdl.inputs.models.hugging_face import PretrainedImages, PretrainedTexts

        family: type[Classifier] = PretrainedTexts if isinstance(data, Texts) else PretrainedImages
    elif isinstance(data, Texts):
        if framework != "function":
            raise PgdlError(
                "the data is text, but the model has no tokenizer. Give its token ids, or the "
                "preprocess= that makes them."
            )
        family = TextFunction
    else:
        family = KerasClassifier if framework == "keras" else Classifier
    return family(model, data, preparation, seed)
