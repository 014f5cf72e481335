"""Compare text models of different families in one call.

So that nothing is downloaded, the task is to tell which library a line of documentation is from.
"""

import inspect

import keras
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from scipy import stats
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline

import pgdl

lines = [
    (line.strip(), library)
    for library, owner in {"matplotlib": Axes, "pandas": pd.DataFrame, "scipy": stats}.items()
    for _, function in inspect.getmembers(owner, inspect.isfunction)
    for line in (function.__doc__ or "").splitlines()
    if sum(map(str.isalpha, line.split())) > 7
]
frame = pd.DataFrame(lines, columns=["text", "library"]).drop_duplicates("text")
frame = frame.groupby("library").sample(500, random_state=0).sample(frac=1, random_state=0)
texts = list(frame.text[:450])
labels = frame.library[:450]
pool = list(frame.text[450:])

letters = TfidfVectorizer(analyzer="char_wb", ngram_range=(3, 5))
words = CountVectorizer(min_df=2).fit(texts)
keras.utils.set_random_seed(0)
network = keras.Sequential([keras.layers.Dense(32, "relu"), keras.layers.Dense(3, "softmax")])
network.compile("adam", "sparse_categorical_crossentropy")
network.fit(words.transform(texts).toarray(), pd.factorize(labels, True)[0], epochs=15, verbose=0)


def keywords(batch: list[str]) -> np.ndarray:
    """A score for each class, in sorted order."""
    cues = ("plot", "color", "axes"), ("index", "column", "row"), ("test", "sample", "distribution")
    return np.array([[sum(map(text.lower().count, own)) for own in cues] for text in batch], float)


models = {
    "naive Bayes": make_pipeline(CountVectorizer(), MultinomialNB()).fit(texts, labels),
    "letter n-grams": make_pipeline(letters, LogisticRegression(C=20)).fit(texts, labels),
    "network": network,
    "keywords": keywords,
}
for new in (None, pool):
    table = pgdl.estimate(models, (texts, labels), unlabelled=new, preprocess={"network": words})
    print(table[["estimated_accuracy", "low", "high", "evidence"]].round(3))
    print(table.attrs["advice"], end="\n\n")
