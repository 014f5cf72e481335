"""The benchmark suite's sets of mixed learners on tables and texts, as analysts have them."""

import copy
import pickle
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import (
    ExtraTreesClassifier,
    HistGradientBoostingClassifier,
    RandomForestClassifier,
)
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import MultinomialNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVC, LinearSVC
from sklearn.tree import DecisionTreeClassifier

from pgdl.contract.files import replacing

ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
TEST_SIZE, TUNED_LAYERS = 3000, 2


class Mixed(NamedTuple):
    source: str
    size: int
    form: str = "table"  # or "texts", "tfidf", "embeddings", "tuned" or "with networks"
    noise_columns: int = 0
    wrong_labels: float = 0.0
    held_out: bool = False


class Problem(NamedTuple):
    models: dict[str, Any]
    x: Any
    y: np.ndarray
    hits: np.ndarray  # which test examples each model gets right
    preprocess: dict[str, Any]
    x_test: Any
    y_test: np.ndarray


MIXED = {
    "letters_mixed": Mixed("letters", 1000),
    "satellite_mixed": Mixed("satellite", 600),
    "spam_mixed": Mixed("spam", 500),
    "phonemes_mixed": Mixed("phonemes", 800),
    "genes_mixed": Mixed("genes", 400),
    "chess_mixed": Mixed("chess", 500),
    "textures_mixed": Mixed("textures", 300),
    "ring": Mixed("ring", 500),
    "marketing": Mixed("marketing", 800),
    "credit": Mixed("credit", 700),
    "telecom": Mixed("telecom", 600),
    "digits_among_noise": Mixed("digits", 500, noise_columns=200),
    "telescope_among_noise": Mixed("telescope", 600, noise_columns=60),
    "pens_mislabelled_mixed": Mixed("pens", 600, wrong_labels=0.15),
    "twonorm_many": Mixed("twonorm", 4400),
    "telescope_many": Mixed("telescope", 6000),
    "banking_texts": Mixed("banking", 500, "texts"),
    "reviews_texts": Mixed("reviews", 1000, "texts"),
    "emotion_texts": Mixed("emotion", 600, "texts"),
    "banking_tfidf": Mixed("banking", 800, "tfidf"),
    "emotion_tfidf": Mixed("emotion", 1000, "tfidf"),
    "banking_embeddings": Mixed("banking", 300, "embeddings"),
    "reviews_embeddings": Mixed("reviews", 500, "embeddings"),
    "reviews_tuned": Mixed("reviews", 400, "tuned"),
    "emotion_tuned": Mixed("emotion", 400, "tuned"),
    "churn": Mixed("churn", 700, held_out=True),
    "jobs": Mixed("jobs", 800, held_out=True),
    "segments_among_noise": Mixed("segment", 400, noise_columns=80, held_out=True),
    "diamonds": Mixed("diamonds", 1500, "with networks", held_out=True),
    "questions_texts": Mixed("questions", 800, "texts", held_out=True),
    "hate_tfidf": Mixed("hate", 1000, "tfidf", held_out=True),
    "requests_embeddings": Mixed("requests", 300, "embeddings", held_out=True),
    "crashes": Mixed("crashes", 800, held_out=True),
    "wages": Mixed("wages", 500, held_out=True),
    "opinions_embeddings": Mixed("opinions", 400, "embeddings", held_out=True),
    "offensive_texts": Mixed("offensive", 800, "texts", held_out=True),
    "questions_tuned": Mixed("questions", 400, "tuned", held_out=True),
    "letters_many": Mixed("letters", 6000, held_out=True),
}


def problem(name: str, home: Path) -> Problem:
    """A set's data and models, which are trained the first time and then kept under `home`."""
    path = home / f"{name}.pickle"
    if not path.exists():
        with replacing(path) as scratch, warnings.catch_warnings(action="ignore"):
            scratch.write_bytes(pickle.dumps(tuple(_trained(MIXED[name], home))))
    return Problem(*pickle.loads(path.read_bytes()))


def _trained(spec: Mixed, home: Path) -> Problem:
    size, rng = spec.size, np.random.RandomState(0)
    tests = TEST_SIZE // 2 if spec.form in ("tuned", "embeddings") else TEST_SIZE
    x = pd.read_csv(home / "data" / f"{spec.source}.csv", nrows=size + tests)
    classes, labels = np.unique(x.pop("label"), return_inverse=True)
    others = (labels + rng.randint(1, len(classes), len(x))) % len(classes)
    labels = np.where(rng.rand(len(x)) < spec.wrong_labels, others, labels)
    x = x.join(pd.DataFrame(rng.randn(len(x), spec.noise_columns)).add_prefix("noise"))
    x = list(x.text) if "text" in x else x
    if spec.form == "tfidf":
        x = TfidfVectorizer().fit(x[:size]).transform(x)
    elif spec.form == "embeddings":
        x = _embeddings(x)
    train, test, y, y_test = x[:size], x[size:], labels[:size], labels[size:]
    if spec.form == "tuned":
        models = dict(_tuned(train, y))
        predictions = [
            _encoded(model, test, lambda out, _: out.logits.argmax(1)) for model in models.values()
        ]
        return Problem(models, train, y, np.equal(predictions, y_test), {}, test, y_test)
    models = {name: model.fit(train, y) for name, model in _learners(spec.form)}
    predictions, preprocess = [model.predict(test) for model in models.values()], {}
    if spec.form == "with networks":
        encoder = _columns().fit(train)
        for name, (network, guess) in _networks(*map(encoder.transform, (train, test)), y):
            models[name], preprocess[name] = network, encoder
            predictions.append(guess)
    return Problem(models, train, y, np.equal(predictions, y_test), preprocess, test, y_test)


def _learners(form: str) -> Iterator[tuple[str, Any]]:
    is_sparse = form in ("texts", "tfidf")
    learners = {
        "linear, held back": LogisticRegression(C=0.5 if is_sparse else 0.01, max_iter=300),
        "linear": LogisticRegression(C=30 if is_sparse else 1, max_iter=300),
        "forest": RandomForestClassifier(60, random_state=0),
        "shallow forest": RandomForestClassifier(40, min_samples_leaf=5, random_state=0),
        "extra trees": ExtraTreesClassifier(40, random_state=0),
        "tree": DecisionTreeClassifier(min_samples_leaf=2, random_state=0),
        "boosting": HistGradientBoostingClassifier(max_iter=30, max_bins=31, early_stopping=False),
        "1 neighbour": KNeighborsClassifier(1),
        "15 neighbours": KNeighborsClassifier(15),
        "SVM": SVC(),
        "SVM, let loose": SVC(C=30),
        "MLP": MLPClassifier((64,), learning_rate_init=0.005, max_iter=60, random_state=0),
    }
    if is_sparse or form == "embeddings":  # where boosting is slow, and seldom used
        learners["boosting"] = MultinomialNB(alpha=0.3) if is_sparse else LinearSVC(C=0.01)
        learners["Bayes" if is_sparse else "linear SVM"] = learners.pop("boosting")
    for number, (name, learner) in enumerate(learners.items()):
        words = TfidfVectorizer(ngram_range=(1, 1 + number % 2))
        front = {"texts": words, "tfidf": None, "embeddings": StandardScaler()}.get(
            form, _columns()
        )
        yield name, make_pipeline(front, learner) if front else learner


def _columns() -> Any:
    numbers = make_pipeline(SimpleImputer(), StandardScaler())
    levels = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    return make_column_transformer(
        (numbers, make_column_selector(dtype_include="number")), remainder=levels
    )


def _networks(train: np.ndarray, test: np.ndarray, y: np.ndarray) -> Iterator[tuple[str, Any]]:
    import sets
    import torch

    torch.manual_seed(0)
    x, x_test, labels = (
        torch.tensor(each).to(sets.DEVICE) for each in (np.float32(train), np.float32(test), y)
    )
    networks = sets.tabular(sets.Data(x, labels, x_test, labels), Path())
    for number, network in zip(range(6), networks, strict=False):
        yield f"network {number}", (network, network(x_test).argmax(1).cpu().numpy())


def _embeddings(texts: list[str]) -> np.ndarray:
    from transformers import AutoModel

    def mean(out: Any, mask: Any) -> Any:
        return (out.last_hidden_state * mask[..., None]).sum(1)

    vectors = _encoded(AutoModel.from_pretrained(ENCODER), texts, mean)
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def _tuned(texts: list[str], y: np.ndarray) -> Iterator[tuple[str, Any]]:
    """Only the encoder's first layers, so that a CPU can train it."""
    import torch
    from transformers import AutoModelForSequenceClassification as Model
    from transformers import AutoTokenizer

    torch.manual_seed(0)
    tokenizer, shape = AutoTokenizer.from_pretrained(ENCODER), {"num_hidden_layers": TUNED_LAYERS}
    for rate in (1.5e-4, 6e-4):
        model = Model.from_pretrained(ENCODER, num_labels=int(y.max()) + 1, **shape).train()
        optimizer = torch.optim.AdamW(model.parameters(), rate, fused=True)
        for epoch in range(1, 7):
            for rows in torch.randperm(len(y)).split(16):
                batch = tokenizer([texts[row] for row in rows], padding=True, return_tensors="pt")
                model(**batch, labels=torch.tensor(y)[rows]).loss.backward()
                optimizer.step()
                optimizer.zero_grad()
            if epoch in (1, 2, 4, 6):
                yield f"rate {rate}, epoch {epoch}", copy.deepcopy(model).eval()


def _encoded(model: Any, texts: list[str], read: Any) -> np.ndarray:
    import torch
    from transformers import AutoTokenizer

    tokenizer, order, found = (
        AutoTokenizer.from_pretrained(ENCODER),
        np.argsort(list(map(len, texts))),
        [],
    )
    for rows in np.array_split(order, len(texts) // 50):
        batch = tokenizer([texts[row] for row in rows], padding=True, return_tensors="pt")
        with torch.no_grad():
            found.append(read(model(**batch), batch.attention_mask).numpy())
    return np.concatenate(found)[np.argsort(order)]
