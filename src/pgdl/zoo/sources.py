"""A recipe's training and test examples."""

import gzip
from pathlib import Path

import numpy as np

from pgdl.contract.errors import PgdlError
from pgdl.data.arrays import Arrays
from pgdl.data.splits import read_splits
from pgdl.zoo.recipe import Recipe

DRAWN_TEST_SIZE = 10_000
MAX_DRAWN = 200_000
_DEBIAN_FASHION = Path("/usr/share/datasets/fashion-mnist")


def draw_examples(recipe: Recipe, home: Path, data_dir: Path | None) -> tuple[Arrays, Arrays]:
    """A seeded draw of the training set, and the test set. Paths are relative to `home`."""
    data = recipe.data
    rng = np.random.RandomState(recipe.seed)
    wanted = data.train_size * (2 if data.side_by_side else 1)
    (x, y), test, scale = _load(recipe, home, data_dir, wanted)
    if wanted + (test is None) > len(x):
        raise PgdlError(
            f"{data.source}: has {len(x):,} examples, too few for train_size = {data.train_size}"
            + (" and a test set." if test is None else ".")
        )
    chosen, rest = np.split(rng.permutation(len(x)), [wanted])
    test_x, test_y = test or (x[rest], y[rest])
    order = rng.permutation(len(test_x))
    if data.side_by_side:
        # Each test image appears on the left once and on the right once.
        order = np.stack([order, np.roll(order, 1)], axis=1)
        chosen = chosen.reshape(-1, 2)
    if data.test_size and data.test_size > len(order):
        raise PgdlError(f"{data.source}: has {len(order):,} test examples. Lower test_size.")
    classes = int(max(y.max(), test_y.max())) + 1

    def finish(x: np.ndarray, y: np.ndarray, rows: np.ndarray) -> Arrays:
        x = x[rows].astype(np.float32) / scale
        y = y[rows].astype(np.int32)
        if data.side_by_side:
            if x.ndim != 5:
                raise PgdlError(f"{data.source}: side_by_side needs images.")
            x = np.concatenate([x[:, 0], x[:, 1]], axis=2)
            y = y[:, 0] * classes + y[:, 1]
        return (x.reshape(len(x), -1) if recipe.family == "dense" else x), y

    return finish(x, y, chosen), finish(test_x, test_y, order[: data.test_size])


def _load(
    recipe: Recipe, home: Path, data_dir: Path | None, wanted: int
) -> tuple[Arrays, Arrays | None, int]:
    """Return training examples, test examples if the source has them, and the pixels' divisor."""
    name = recipe.data.source.lower().replace("-", "").replace("_", "")
    if name == "digits":
        from sklearn.datasets import load_digits

        digits = load_digits()
        return (digits.images[..., None], digits.target), None, 16
    if name == "fashionmnist":
        return *fashion_mnist(data_dir), 255
    if name == "cifar10":
        return *_cifar(data_dir), 255
    data = recipe.data
    if name == "housenumbers":
        return *_house_numbers(wanted, data.test_size or DRAWN_TEST_SIZE, recipe.seed), 64
    train, test = read_splits(
        home / data.source, home / data.test if data.test else None, data.label
    )
    return train, test, 255 if train[0].dtype == np.uint8 else 1


def _house_numbers(train_size: int, test_size: int, seed: int) -> tuple[Arrays, Arrays]:
    """Draw both sets, with mid-grey at 0, since networks without batch norm need centred inputs."""
    from pgdl.zoo.house_numbers import draw_house_numbers

    if max(train_size, test_size) > MAX_DRAWN:
        raise PgdlError(f"house-numbers: a set is limited to {MAX_DRAWN:,} images. Ask for fewer.")
    x, y = draw_house_numbers(train_size, np.random.RandomState([seed, 0]))
    test_x, test_y = draw_house_numbers(test_size, np.random.RandomState([seed, 1]))
    return (x.astype(np.int16) - 128, y), (test_x.astype(np.int16) - 128, test_y)


def fashion_mnist(data_dir: Path | None) -> tuple[Arrays, Arrays]:
    for folder in [*_places(data_dir, "fashion-mnist"), _DEBIAN_FASHION]:
        if (folder / "train-images-idx3-ubyte.gz").is_file():
            return _idx(folder, "train"), _idx(folder, "t10k")
    (x, y), (test_x, test_y) = _download("fashion_mnist", "its four *-ubyte.gz files")
    return (x[..., None], y), (test_x[..., None], test_y)


def _idx(folder: Path, split: str) -> Arrays:
    def read(kind: str, header: int) -> np.ndarray:
        content = gzip.decompress((folder / f"{split}-{kind}-ubyte.gz").read_bytes())
        return np.frombuffer(content, np.uint8, offset=header)

    return read("images-idx3", 16).reshape(-1, 28, 28, 1), read("labels-idx1", 8)


def _cifar(data_dir: Path | None) -> tuple[Arrays, Arrays]:
    for folder in _places(data_dir, "cifar10"):
        if (folder / "train").is_dir() and (folder / "test").is_dir():
            train, test = read_splits(folder / "train", folder / "test", None)
            assert test
            return train, test
    layout = "train/<class>/ and test/<class>/ folders of images"
    if data_dir:
        raise PgdlError(f"{data_dir}: no CIFAR-10 here or in cifar10/. Expected {layout}.")
    (x, y), (test_x, test_y) = _download("cifar10", layout)
    return (x, y.ravel()), (test_x, test_y.ravel())


def _places(data_dir: Path | None, name: str) -> list[Path]:
    return [data_dir / name, data_dir] if data_dir else []


def _download(name: str, layout: str) -> tuple[Arrays, Arrays]:
    import keras

    try:
        train, test = getattr(keras.datasets, name).load_data()
    except Exception as error:  # Keras raises a bare Exception when a download fails
        raise PgdlError(
            f"{name}: Keras could not download it ({error}). Give --data-dir with {layout}."
        ) from None
    return train, test
