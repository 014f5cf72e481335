"""The programs that were written for the contest. This file runs on its stack, in Python 3.6."""

import functools
import itertools
import json
import subprocess
import sys
import types
from pathlib import Path
from typing import Any, Dict, List, Tuple
from unittest import mock

import numpy as np
import tensorflow as tf

Values = Dict[str, Tuple[int, List[float]]]
PEERS, FOLDER = map(Path, sys.argv[1:])
REPEATS = 16
# The commits of cadurosar/pgdl that hold the 2020 kit, and the baseline that it gained later.
KIT, LATER_KIT = "14452c1", "803a558"
# With this, they read each example once, where they would draw with replacement.
IN_ORDER = mock.patch.object(tf.data.Dataset, "shuffle", lambda self, *_, **__: self)


def arrays(name: str) -> List[np.ndarray]:
    with np.load(str(FOLDER / (name + ".npz"))) as stored:
        return [stored[f"arr_{i}"] for i in range(len(stored))]


def program(clone: str, path: str, commit: str = "HEAD") -> Any:
    source = subprocess.check_output(["git", "-C", str(PEERS / clone), "show", f"{commit}:{path}"])
    module = sys.modules[path] = types.ModuleType(path)
    exec(compile(source, path, "exec"), vars(module))
    return module


def network() -> Any:
    """Built by the 2020 kit's own code."""
    build = program("cadurosar+pgdl", "ingestion_program/model_utils.py", KIT)
    model = build.model_def_to_keras_sequential(json.loads((FOLDER / "layers.json").read_text()))
    model.build((None, *X.shape[1:]))
    model.set_weights(arrays("weights"))
    vars(model)["initial_weights"] = arrays("initial")
    return model


def data(count: int, seed: int = -1) -> Any:
    """The first examples. With a seed, they come in another order, and so does all chance."""
    rows = np.arange(count)
    if seed >= 0:
        np.random.seed(seed)  # noqa: NPY002 (their programs draw from it)
        tf.random.set_seed(seed)
        np.random.shuffle(rows)  # noqa: NPY002
    return tf.data.Dataset.from_tensor_slices((X[rows], Y[rows].astype(np.int32)))


def repeated(complexity: Any, count: int) -> Tuple[int, List[float]]:
    return count, [complexity(network(), data(count, seed)) for seed in range(REPEATS)]


def by_the_kit() -> Values:
    def baseline(name: str, commit: str) -> Tuple[int, List[float]]:
        theirs = program("cadurosar+pgdl", f"baselines/{name}/complexity.py", commit)
        return 64, [theirs.complexity(network(), data(64))]

    return {
        "distance_from_init": baseline("distance_from_init", KIT),
        "jacobian_norm": baseline("jacobian_norm", KIT),
        "vc_dimension": baseline("vc_dim", LATER_KIT),
    }


def by_natekar() -> Values:
    sys.path.append(str(PEERS / "parthnatekar+pgdl"))
    import complexitymeasures as theirs
    import computecomplexityfinal as margins

    seeds = itertools.count(1)

    class Augmenter(theirs.DataAugmentor):
        """Theirs gives every transform one seed, so that it zooms only what it has not flipped."""

        seed = property(lambda self: next(seeds), lambda self, _: None)

    def margin(augment: Any, model: Any, dataset: Any) -> float:
        whole = functools.partial(margins.CustomComplexityFinal, batchSize=500)
        with mock.patch.object(theirs, "CustomComplexityFinal", whole), IN_ORDER:  # noqa: SIM117
            with mock.patch.object(margins, "DataAugmentor", Augmenter):
                return theirs.complexityMargin(model, dataset, augment)

    def loss(model: Any, dataset: Any) -> float:
        """The images are theirs, and the cross-entropy is Keras's."""
        x, y = next(iter(dataset.batch(500)))
        logits = model(Augmenter(x, batchSize=500).augment())
        return tf.keras.losses.SparseCategoricalCrossentropy(from_logits=True)(y, logits)

    # They mix before the first layer's activation, which is the same as mixing its inputs.
    # Where that layer and its activation come as one block, they mix after it.
    first, *rest = network().layers
    block = tf.keras.Sequential([tf.keras.Sequential([first]), *rest])
    block(X[:1])
    with mock.patch.object(tf.keras.models, "clone_model", lambda model, **_: model):
        # They keep only their last batch, so they get one.
        hidden = theirs.complexityManifoldMixup(block, data(200), computeOver=200, batchSize=200)
    summary = "summary=mean, variance=trimmed"
    images = "augment=specialised, colour=0.05, zoom_share=0.5"
    return {
        "mixup": (100, [1 - theirs.complexityMixup(network(), data(100))]),
        "manifold_mixup": (200, [1 - hidden]),
        f"margin({summary})": (500, [margin(None, network(), data(500))]),
        f"mixup_margin({summary})": repeated(functools.partial(margin, "mixup"), 500),
        f"augment_margin({summary}, {images})": repeated(
            functools.partial(margin, "standard"), 500
        ),
        f"augment_performance({images})": repeated(loss, 500),
    }


def by_chuang() -> Values:
    with mock.patch.object(tf, "enable_eager_execution", create=True):  # of TensorFlow 1
        plain, normalised = (
            program("chingyaoc+kV-Margin", name + "/complexity.py").complexity
            for name in ("kV-Margin", "kV-GN-Margin")
        )
    return {
        "kv_margin": repeated(plain, 200),
        "kv_gn_margin": repeated(functools.partial(normalised, shallow=True), 200),
    }


def by_aithal() -> Values:
    """Theirs is minus the sum over the examples."""
    theirs = program("sumukhaithal6+pgdl", "runner_up_solution/complexity.py").complexity
    return {"augment_consistency": repeated(lambda *given: -theirs(*given) / 300, 300)}


def by_lassance() -> Values:
    """Theirs is divided by 2,000."""
    theirs = program("cadurosar+pgdl", "VPM_1/complexity.py").complexity
    with IN_ORDER:
        return {"label_variation(graphs=1)": repeated(lambda *given: 2000 * theirs(*given), 500)}


if __name__ == "__main__":
    sys.path.append(str(PEERS / "site-2020"))
    unused = "matplotlib", "matplotlib.pyplot", "PIL", "PIL.Image"
    sys.modules.update(dict.fromkeys(unused, mock.MagicMock()))
    tf.get_logger().setLevel("ERROR")
    (X, Y), found = arrays("data"), {}
    for each in (by_the_kit, by_natekar, by_chuang, by_aithal, by_lassance):
        for text, (count, values) in each().items():
            found[text] = count, list(map(float, values))
    (FOLDER / "values.json").write_text(json.dumps(found))
