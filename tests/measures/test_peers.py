"""The measures against the values of other people's programs, which benchmarks/peers prints."""

import numpy as np
import pytest
from helpers import value

from pgdl_measures.families import norms
from pgdl_measures.families.robustness import output_margins

torch = pytest.importorskip("torch", reason="needs PyTorch: pip install '.[torch]'")

from peer_networks import KINDS, X, Y, mean_and_error, ours, tensors, torch_network  # noqa: E402

SEEDS = {"keras": 16, "torch": 8}
SUMMARY = "summary=mean, variance=trimmed"
IMAGES = "augment=specialised, colour=0.05, zoom_share=0.5"

# How many examples, then their value on each network. A random one comes with its standard error.
KERAS = {
    "distance_from_init": (64, 3100.564, 3445.257),
    "jacobian_norm": (64, 0.6930312, 0.5719479),
    "vc_dimension": (64, 345736.5, 434816.5),
    "mixup": (100, 0.1888889, 0.1822222),
    "manifold_mixup(layer=0)": (200, 0.1310526, 0.1373684),
    f"margin({SUMMARY})": (500, -0.9569136, -0.8838903),
    f"mixup_margin({SUMMARY})": (500, (-1.295908, 0.0025), (-1.206853, 0.0033)),
    f"augment_margin({SUMMARY}, {IMAGES})": (500, (-0.1532826, 0.012), (-0.1108934, 0.013)),
    f"augment_performance({IMAGES})": (500, (1.623659, 0.013), (1.635311, 0.012)),
    "kv_margin": (200, (-0.1018008, 0.00037), (-0.07021381, 0.00026)),
    "kv_gn_margin": (200, (-0.1148743, 0.00043), (-0.07806892, 0.00029)),
    "augment_consistency": (300, (17.14618, 0.021), (17.59799, 0.023)),
    "label_variation(graphs=1)": (500, (104.11, 1.2), (103.6459, 1.2)),
}
TORCH = {
    "spectral_over_margin": (600, 7.939368, 8.892),
    "frobenius_over_margin": (600, 14.85583, 15.43338),
    "path_norm": (600, 4970.185, 4548.593),
    "pac_bayes(draws=8)": (200, (1154.891, 26), (1741.462, 44)),
    "pac_bayes(draws=8, relative=True)": (200, (34.46787, 0.5), (54.06172, 1.2)),
    "hessian_top": (128, 140.1566, 253.7472),
    "hessian_trace": (128, (619.9928, 5.9), (837.794, 8.9)),
    "sam_sharpness": (500, 0.1046707, 0.1570879),
    "adaptive_sharpness": (128, 0.005952477, 0.007332206),
    "stable_rank": (600, 50.4645, 52.76954),
    "weight_alpha": (600, 3.586226, 3.665249),
    "gradient_noise": (500, 616.4513, 720.6046),
    "fisher_rao": (500, 5.232205, 6.289435),
    "relative_flatness": (600, 574.1129, 535.0724),
    "neural_collapse": (600, 2.071705, 2.00956),
    "dbi": (120, 2.936354, 2.936354),
    "silhouette": (120, 1.052941, 1.052941),
    "calinski_harabasz": (120, 0.3360457, 0.3360457),
    "dbi(layer=flat, reduce=none)": (120, 1.691031, 1.726196),
    "silhouette(layer=flat, reduce=none)": (120, 0.9116668, 0.9133755),
    "calinski_harabasz(layer=flat, reduce=none)": (120, 0.112721, 0.1179395),
}
# Each program searches for this maximum in its own way.
SEARCHES = {"adaptive_sharpness": 1e-4}


def by_their_percentile(kind, count):
    """What a norm over the margin gains if that is one example's, and is not interpolated."""
    x, y = tensors(count)
    margins = np.sort(output_margins(torch_network(kind)(x).detach().numpy(), y.numpy()))
    return 2 * np.log(np.percentile(margins, 10) / margins[count // 10 - 1])


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("text", KERAS | TORCH)
def test_a_measure_has_the_value_of_someone_elses_program(text, kind, monkeypatch):
    monkeypatch.setattr(norms, "LEAST_TAIL", 2)  # WeightWatcher's, where the kit chooses 5
    count, *values = (KERAS | TORCH)[text]
    theirs, framework = values[list(KINDS).index(kind)], "keras" if text in KERAS else "torch"
    if (text, kind) == ("path_norm", "batch norm"):  # they fold it in before they square it
        model = torch_network(kind)
        model.second = torch.nn.utils.fuse_conv_bn_eval(model.second, model.bn)
        del model.bn
        assert value(text, model, X, Y) == pytest.approx(theirs, rel=1e-5)
    elif isinstance(theirs, tuple):
        mean, error = mean_and_error(ours(kind, framework, text, count, SEEDS[framework]))
        assert mean == pytest.approx(theirs[0], abs=3 * np.hypot(error, theirs[1]))
    else:
        (found,) = ours(kind, framework, text, count, 1)
        found += by_their_percentile(kind, count) if text.endswith("over_margin") else 0
        assert found == pytest.approx(theirs, rel=SEARCHES.get(text, 1e-5))
