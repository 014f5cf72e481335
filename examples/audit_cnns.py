"""Choose among CNNs with no validation set, and then check the choice with 100 more labels."""

import keras
import numpy as np
from sklearn.datasets import load_digits
from sklearn.utils import shuffle

import pgdl

x, y = shuffle(*load_digits(return_X_y=True), random_state=0)
x = np.float32(x / 16).reshape(-1, 8, 8, 1)
train = (x[:200], y[:200])
pool = x[200:]
unknown = y[200:]


def trained(width: int, epochs: int) -> keras.Model:
    keras.utils.set_random_seed(0)
    front = keras.layers.Conv2D(width, 3, activation="relu"), keras.layers.MaxPool2D()
    model = keras.Sequential([*front, keras.layers.Flatten(), keras.layers.Dense(10, "softmax")])
    model.compile(keras.optimizers.Adam(0.02), "sparse_categorical_crossentropy")
    model.fit(*train, epochs=epochs, verbose=0)
    return model


models = {f"width {w}, {e} epochs": trained(w, e) for w in (4, 32) for e in (6, 20)}
audit = pgdl.Audit(models, train, unlabelled=pool)
print("With no more labels:", audit.table().attrs["advice"])

for _ in range(4):
    rows = audit.ask(25)
    audit.tell(rows, unknown[rows])  # here you would look at audit.examples(rows)

table = audit.table()
print("With 100:", table.attrs["advice"])
truth = {name: np.mean(np.argmax(model(pool), axis=1) == unknown) for name, model in models.items()}
print(table.assign(truth=truth)[["estimated_accuracy", "low", "high", "truth"]].round(3))
pgdl.plot(table).figure.savefig("audit.png")
