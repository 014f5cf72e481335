"""Each of the paper's measures on a network small enough to work by hand."""

import colorsys
import itertools
from math import exp, log, sqrt

import keras
import numpy as np
import pytest
import tensorflow as tf
from helpers import SIGN_NET, SIGNED, SPLIT, SPLIT_NET, dataset, dense_net, value
from pytest import approx  # noqa: PT013
from sklearn import metrics
from sklearn.decomposition import PCA

from pgdl_measures import MeasureError, NotApplicable, Probe, images
from pgdl_measures.examples import Examples
from pgdl_measures.expression import parse
from pgdl_measures.families.clustering import COINCIDENT
from pgdl_measures.perturbations import interpolate, same_class_pairs

# Centroids at 1, 12 and 31, with scatters 1, 2 and 1.
LINE = [[0], [2], [10], [14], [30], [32]], [0, 0, 1, 1, 2, 2]
TWO_CLUSTERS = LINE[0][:4], LINE[1][:4]


def identity(classes=3):
    return dense_net([[1]], [0], np.ones((1, classes)), np.zeros(classes))


def test_dbi_is_scatter_over_distance():
    r01, r02, r12 = 3 / 11, 2 / 30, 3 / 19
    assert value("dbi", identity(), *LINE) == approx((r01 + r02 + r12) / 3)
    assert value("dbi(over=max)", identity(), *LINE) == approx((r01 + r01 + r12) / 3)


def test_dbi_p_sets_the_mean_of_the_radii():
    # The radii of (0, 0, 3) are 1, 1 and 2; the other class is one point, 9 away.
    data = [[0], [0], [3], [10], [10]], [0, 0, 0, 1, 1]
    assert value("dbi(p=1)", identity(), *data) == approx((4 / 3) / 9)
    assert value("dbi(p=2)", identity(), *data) == approx(sqrt(2) / 9)


def test_dbi_pools_four_by_four_with_stride_one():
    # A 1x5 image gives two features: the maxima of its first and of its last four pixels.
    rows = [[0, 0, 0, 0, 0], [2, 0, 0, 0, 0], [1, 0, 0, 0, 4], [1, 0, 0, 0, 8]]
    model = dense_net(np.ones((5, 2)), [0, 0], shape=(1, 5, 1))
    x = np.reshape(rows, (4, 1, 5, 1))
    assert value("dbi(layer=input)", model, x, [0, 0, 1, 1]) == approx((1 + 2) / 6)


def test_dbi_without_reduction_keeps_every_pixel():
    # The scatters are 1 and 2. The centroids are (1, 0, 0, 0) and (0, 0, 0, 6), or pooled 1 and 6.
    x = np.reshape([[0, 0, 0, 0], [2, 0, 0, 0], [0, 0, 0, 4], [0, 0, 0, 8]], (4, 1, 4, 1))
    arguments = dense_net(np.ones((4, 2)), [0, 0], shape=(1, 4, 1)), x, [0, 0, 1, 1]
    assert value("dbi(layer=input)", *arguments) == approx(3 / 5)
    assert value("dbi(layer=input, reduce=none)", *arguments) == approx(3 / sqrt(1 + 36))
    assert value("dbi(layer=input, reduce=none, p=1)", *arguments) == approx(3 / (1 + 6))


@pytest.mark.parametrize("name", ["dbi", "calinski_harabasz"])
def test_coincident_centroids_are_the_worst_score_and_not_the_best(name):
    assert value(name, identity(), [[1], [3], [0], [4]], [0, 0, 1, 1]) == COINCIDENT


def test_silhouette():
    each = [1 - 2 / 12, 1 - 2 / 10, 1 - 4 / 9, 1 - 4 / 13]
    assert value("silhouette", identity(), *TWO_CLUSTERS) == approx(1 - np.mean(each))


def test_calinski_harabasz():
    within, between = (1 + 1 + 4 + 4) / 2, 4 * 5.5**2
    assert value("calinski_harabasz", identity(), *TWO_CLUSTERS) == approx(within / between)


def test_pca_features_agree_with_scikit_learn():
    x, y = np.random.default_rng(0).normal(size=(36, 40)), np.arange(36) % 3
    expected = 1 / metrics.calinski_harabasz_score(PCA(25).fit_transform(x), y)
    model = dense_net(np.ones((40, 3)), np.zeros(3))
    found = value("calinski_harabasz(layer=input, reduce=pca)", model, x, y)
    assert found == approx(expected, rel=1e-4)


def test_clusters_are_scored_in_minibatches_of_twelve_from_each_class():
    # 27 in each class fill two minibatches, and the last 3 are left out.
    y = np.arange(81) % 3
    probe = Probe(identity(), dataset(np.random.default_rng(0).normal(y + 9)[:, None], y))
    x, y = probe.sample(81)
    members = np.stack([np.flatnonzero(y == label) for label in range(3)])
    batches = members[:, :12].ravel(), members[:, 12:24].ravel()
    expected = np.mean([1 / metrics.calinski_harabasz_score(x[rows], y[rows]) for rows in batches])
    assert parse("calinski_harabasz").value(probe) == approx(expected, rel=1e-4)


def test_a_class_split_in_two_fails_only_at_its_midpoint():
    assert value("mixup(weight=0)", dense_net(*SPLIT_NET), *SPLIT) == 0
    assert value("mixup", dense_net(*SPLIT_NET), *SPLIT) == 0.5


def test_mixup_weights_classes_equally():
    x, y = SPLIT[0] + [[0.1]] * 20, SPLIT[1] + [0] * 20
    assert value("mixup", dense_net(*SPLIT_NET), x, y) == 0.5


def test_the_split_class_holds_together_in_the_hidden_layer():
    # There its members are (2, 0) and (0, 2), and their blend (1, 1) still sums to 2.
    assert value("manifold_mixup", dense_net(*SPLIT_NET), *SPLIT) == 0
    assert value("manifold_mixup(layer=input)", dense_net(*SPLIT_NET), *SPLIT) == 0.5


def test_pairs_are_of_one_class_and_never_of_one_example():
    y = np.random.default_rng(0).integers(40, size=100)
    first, second = same_class_pairs(y, np.random.RandomState(0), 1000).T
    assert (y[first] == y[second]).all()
    assert (first != second).all()


def test_with_room_for_all_pairs_each_comes_once():
    pairs = same_class_pairs(np.repeat([0, 1], [4, 5]), np.random.RandomState(0), 1000)
    expected = [*itertools.combinations(range(4), 2), *itertools.combinations(range(4, 9), 2)]
    assert sorted(tuple(sorted(pair)) for pair in pairs) == expected


def test_a_blends_weight_is_the_share_of_the_second():
    first, second = np.float32([[0], [8]]), np.float32([[4], [0]])
    assert interpolate(first, second, 0.25).tolist() == [[1], [6]]
    assert interpolate(first, second, [0, 1]).tolist() == [[0], [0]]


def test_a_larger_sample_or_head_reads_on_past_what_was_kept():
    size = Examples.pool_size + 10
    probe = Probe(identity(), dataset(np.arange(size)[:, None], np.zeros(size)))
    assert probe.head(2).x.ravel().tolist() == [0, 1]
    assert probe.head(100).x.ravel().tolist() == list(range(100))
    assert len(probe.sample(2).y) == 2
    assert sorted(probe.sample(size).x.ravel()) == list(range(size))


@pytest.mark.parametrize("label", [-1, 2])
def test_a_label_that_is_no_class_of_the_model_is_refused(label):
    with pytest.raises(MeasureError, match=f"found the label {label}, but the model has 2 classes"):
        value("mixup", dense_net(*SIGN_NET), SIGNED[0], [0, 0, 1, label])


def test_margin_is_distance_over_the_root_of_the_total_variance():
    # At the layer: distances 2|x|/sqrt(2), total variance 2 * 5. At the input: |x|, and 5.
    for text in ("margin(summary=mean)", "margin(summary=mean, layer=input)", "margin"):
        assert value(text, dense_net(*SIGN_NET), *SIGNED) == approx(-2 / sqrt(5))
    trimmed = value("margin(summary=mean, variance=trimmed)", dense_net(*SIGN_NET), *SIGNED)
    assert trimmed == approx(-2 * sqrt(2) / sqrt(5))


def test_the_trimmed_variance_drops_a_twentieth_of_the_features_at_each_end():
    # The 40 features have deviations of 1 to 40, out of order. The logits read the one with 1.
    deviations = 1 + np.arange(40) * 7 % 40
    model = dense_net(np.outer(deviations == 1, [-1, 1]), [0, 0])
    found = value("margin(layer=input, variance=trimmed)", model, [-deviations, deviations], [0, 1])
    assert found == approx(-1 / sqrt(np.mean(np.arange(3, 39) ** 2)))


def test_the_margin_leaves_out_examples_with_no_gradient():
    # The ReLU is flat at -2. The others are 1 and 4 from the boundary, and the variance is 6.
    model = dense_net([[1]], [0], [[0, 1]], [0, 0])
    found = value("margin(layer=input, summary=mean)", model, [[-2], [1], [4]], [0, 1, 1])
    assert found == approx(-2.5 / sqrt(6))


def test_the_signatures_fences_stop_at_the_data():
    # Distances 1, 2, 3, 4, 100: quartiles 2, 3, 4; fences at 1 (not -1) and 7 (not 100).
    x = [[1], [2], [3], [4], [-100]]
    found = value("margin(layer=input)", dense_net(*SIGN_NET), x, [1, 1, 1, 1, 0])
    assert found == approx(-(1 + 2 + 3 + 4 + 7) / 5 / np.std(x))


def test_margins_are_reduced_exactly_over_batches():
    x = np.random.default_rng(0).normal(3, 2, size=(2500, 1))
    probe = Probe(dense_net(*SIGN_NET), dataset(*SIGNED))
    assert probe.margins(x, np.ones(2500, int), "input").variances == approx([x.var()], rel=1e-5)


def test_mixup_margin():
    # The blends are -2 and 2: each 2 from the boundary, with a variance of 4.
    assert value("mixup_margin", dense_net(*SIGN_NET), *SIGNED) == approx(-1)


def test_mixup_margins_weight():
    # A quarter of the way from 1 to 3, and from 3 to 1, the blends are 1.5 and 2.5.
    found = value("mixup_margin(weight=0.25, summary=mean)", dense_net(*SIGN_NET), *SIGNED)
    assert found == approx(-2 / sqrt((1.5**2 + 2.5**2) / 2))


def test_adversarial_margin():
    # A step of a twelfth of the range, 6, leaves the points at 0.5 and 2.5.
    found = value(f"adversarial_margin(step={1 / 12}, summary=mean)", dense_net(*SIGN_NET), *SIGNED)
    assert found == approx(-1.5 / sqrt((0.5**2 + 2.5**2) / 2))


def test_the_adversarial_step_stays_in_the_datas_range():
    # With the labels swapped the step is outwards: 1 goes to 1.5, and 3 can go no further.
    text = f"adversarial_margin(step={1 / 12}, summary=mean)"
    found = value(text, dense_net(*SIGN_NET), SIGNED[0], [1, 1, 0, 0])
    assert found == approx(2.25 / sqrt((1.5**2 + 3**2) / 2))


def flat_images():
    """Flips, contrast and zoom leave an image of one shade as it is."""
    model = dense_net(np.tile([[-0.25, 0.25]], (4, 1)), [0, 0], shape=(2, 2, 1))
    return model, np.reshape(SIGNED[0], (4, 1, 1, 1)) * np.ones((2, 2, 1)), SIGNED[1]


def test_augment_margin_of_flat_images_is_their_margin():
    assert value("augment_margin", *flat_images()) == approx(-2 / sqrt(5))


@pytest.mark.parametrize(
    ("options", "zoom"), [("", 0.92), ("zoom_share=0.5", 0.96), ("zoom_share=0", 1)]
)
def test_augmenting_flattens_a_bump_by_its_contrast_and_zoom(options, zoom):
    # Class 1 leads by 100 times the height of the bump (0, 1, 0), which a flip leaves as it is.
    # Contrast scales it by 0.85 on average, and a zoom by 0.92.
    x, kernel = np.zeros((1000, 1, 3, 2)), np.zeros((3, 2, 2))
    x[:, 0, 1, 0], kernel[:, 0, 1] = 1, [-50, 100, -50]
    # A flat second channel of +-10 holds all but a trace of the variance: 100 for each pixel.
    x[::2, ..., 1], x[1::2, ..., 1] = -10, 10
    model, height = dense_net(kernel.reshape(6, 2), [0, 0], shape=(1, 3, 2)), 0.85 * zoom
    found = value(f"augment_margin(layer=input, {options})", model, x, np.ones(1000))
    assert found == approx(-height / sqrt(0.5**2 + 1 + 0.5**2) / sqrt(300), rel=0.015)
    found = value(f"augment_performance({options})", model, x, np.zeros(1000))
    assert found == approx(100 * height, rel=0.015)


def black_and_white():
    """Images of one pixel. The lead of white, class 1, is 100 times the shade's excess over 0.5."""
    y = np.arange(4000) % 2
    return dense_net([[0, 100]], [50, 0], shape=(1, 1, 1)), y.reshape(-1, 1, 1, 1), y


@pytest.mark.parametrize("colour", [0, 0.5, 1])
def test_specialised_augment_margin_sees_the_brightness(colour):
    # Half of the changes are clipped away. The rest move a shade inwards by up to `colour`.
    move, square = colour / 4, colour**2 / 6
    options = f"augment=specialised, colour={colour}, layer=input, summary=mean, samples=4000"
    expected = -(0.5 - move) / sqrt(0.25 - move + square)
    assert value(f"augment_margin({options})", *black_and_white()) == approx(expected, abs=0.03)


def test_specialised_augment_performance_sees_the_brightness():
    # A quarter of the shades cross the middle, by 0.25 on average.
    text = "augment_performance(augment=specialised, colour=1, samples=4000)"
    assert value(text, *black_and_white()) == approx(100 * 0.25 * 0.25, rel=0.1)
    assert value("augment_performance(colour=1)", *black_and_white()) == approx(0)


def test_specialised_augmenting_spans_its_hues_saturations_and_brightnesses():
    # Black and white set the range. The rest are a cyan of hue 0.5, chroma 0.2 and value 0.6.
    x = np.float32([[0, 0, 0], [1, 1, 1], *[[0.4, 0.6, 0.6]] * 1000]).reshape(-1, 1, 1, 3)
    made = images.augmented(x, np.random.RandomState(0), "specialised", 0.3, 1)[2:]
    hue, saturation, top = np.transpose([colorsys.rgb_to_hsv(*rgb) for rgb in made[:, 0, 0]])
    ranges = [(each.min(), each.max()) for each in (hue, saturation * top / 0.2, top)]
    np.testing.assert_allclose(ranges, [(0.2, 0.8), (0.6, 1.2), (0.3, 0.9)], atol=0.01)


def test_augment_performance():
    expected = (log(1 + exp(-2)) + log(1 + exp(-6))) / 2
    assert value("augment_performance", *flat_images()) == approx(expected, rel=1e-5)


def test_augment_performance_sees_the_flips():
    # Sure that the bright side is the class, so wrong by nearly 100 half of the time.
    model = dense_net([[100, 0], [0, 100]], [0, 0], shape=(1, 2, 1))
    x = np.reshape([[1, 0], [0, 1]] * 500, (-1, 1, 2, 1))
    found = value("augment_performance", model, x, [0, 1] * 500)
    assert found == approx(0.5 * 100 * 0.85 * 0.92, rel=0.1)


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (lambda x: images.hue(x, 0.3), lambda x: tf.image.adjust_hue(x, 0.3)),
        (lambda x: images.saturation(x, 1.4), lambda x: tf.image.adjust_saturation(x, 1.4)),
        (lambda x: images.contrast(x, 0.7), lambda x: tf.image.adjust_contrast(x, 0.7)),
        (images.flip, tf.image.flip_left_right),
        (images.sobel, lambda x: tf.image.sobel_edges(tf.constant(x))[..., 1]),
        (
            lambda x: images.zoom(x, 0.8),
            lambda x: tf.image.crop_and_resize(x, [[0.1, 0.1, 0.9, 0.9]] * 2, [0, 1], (5, 7)),
        ),
    ],
)
def test_image_transforms_agree_with_tensorflow(ours, theirs):
    x = np.random.default_rng(0).random((2, 5, 7, 3), np.float32)
    np.testing.assert_allclose(ours(x), theirs(x), atol=1e-5)


def test_norms_over_margin():
    # diag(3, 4) then the identity. The margins are 3 and 4, whose 10th percentile is 3.1.
    arguments = dense_net([[3, 0], [0, 4]], [0, 0], np.eye(2), [0, 0]), np.eye(2), [0, 1]
    assert value("spectral_over_margin", *arguments) == approx(log(16 * 1 / 3.1**2))
    assert value("frobenius_over_margin", *arguments) == approx(log(25 * 2 / 3.1**2))


def test_a_negative_margin_counts_by_its_size():
    assert value("frobenius_over_margin", dense_net(*SIGN_NET), [[1]] * 2, [0, 0]) == approx(
        log(2 / 4)
    )


def test_batch_norm_is_folded_into_the_kernel_before_it():
    layers = [keras.layers.Dense(2, use_bias=False), keras.layers.BatchNormalization(epsilon=1)]
    model = keras.Sequential([keras.Input((1,)), *layers])
    # Scales of 6 / sqrt(3 + 1) = 3 make the kernel (-3, 3), and the margin 6.
    model.set_weights([np.array(a) for a in ([[-1, 1]], [6, 6], [0, 0], [0, 0], [3, 3])])
    assert value("frobenius_over_margin", model, [[-1], [1]], [0, 1]) == approx(log(18 / 36))


def test_batch_norm_is_folded_across_a_layer_without_weights():
    dense, norm = keras.layers.Dense(2, use_bias=False), keras.layers.BatchNormalization(epsilon=1)
    model = keras.Sequential([keras.Input((1,)), dense, keras.layers.Flatten(), norm])
    # The kernel becomes (-3, 3), and the margin is 6.
    model.set_weights([np.array(a) for a in ([[-1, 1]], [6, 6], [0, 0], [0, 0], [3, 3])])
    assert value("frobenius_over_margin", model, [[-1], [1]], [0, 1]) == approx(log(18 / 36))


def test_batch_norm_with_no_kernel_before_it_is_a_kernel_of_its_own():
    dense, norm = keras.layers.Dense(2, use_bias=False), keras.layers.BatchNormalization(epsilon=1)
    model = keras.Sequential([keras.Input((1,)), norm, dense])
    # The kernels are (3) and (-1, 1), and the margin is 6.
    model.set_weights([np.array(a) for a in ([6], [0], [0], [3], [[-1, 1]])])
    assert value("frobenius_over_margin", model, [[-1], [1]], [0, 1]) == approx(log(9 * 2 / 36))


def test_a_convolutions_spectral_norm_reshaped_and_exact():
    layers = [keras.layers.Conv1D(1, 2, use_bias=False), keras.layers.GlobalAveragePooling1D()]
    model = keras.Sequential([keras.Input((4, 1)), *layers])
    model.set_weights([np.ones((2, 1, 1))])
    # The kernel (1, 1) has length sqrt(2), but doubles a constant signal. The margin is 1.
    data = np.full((2, 4, 1), 0.5), [1, 1]
    assert value("spectral_over_margin", model, *data) == approx(log(2))
    assert value("spectral_over_margin(method=fft)", model, *data) == approx(log(4))


def test_sharpness_ascends_to_the_worst_corner():
    # At x = 1 the margin is 2, and the two weights and two biases each take r from it.
    found = value("sharpness", dense_net(*SIGN_NET), [[1], [1]], [1, 1])
    assert found == approx(1 / 0.5**2, rel=0.02)


def test_sharpness_counts_the_errors_of_every_batch():
    # The margin 2x loses r(2x + 2), so the tenth of the examples below x = 1 fall at r = 0.5.
    x = np.linspace(0.001, 10, 3000)[:, None]
    found = value("sharpness(samples=3000)", dense_net(*SIGN_NET), x, np.ones(3000))
    assert found == approx(1 / 0.5**2, rel=0.02)


@pytest.mark.parametrize(("drop", "radius"), [(0.2, 1 / 2), (0.4, 3 / 4)])
def test_sharpness_counts_its_drop_from_the_training_accuracy(drop, radius):
    # An example falls at r = x / (x + 1). The one at 0 is wrong from the start.
    x = [[0], [1], [3], [7], [9]]
    found = value(f"sharpness(drop={drop})", dense_net(*SIGN_NET), x, [1] * 5)
    assert found == approx(radius**-2, rel=0.02)


def test_vc_dimension():
    found = value("vc_dimension", dense_net(*SPLIT_NET), *SPLIT)
    assert found == approx(2 + 2 * 2 * 6 * log(22 * 1024 * 2))


def test_winner_against_a_plain_reading_of_its_definition():
    rng = np.random.default_rng(0)
    y = rng.integers(3, size=200)
    x = (rng.normal(size=(200, 8, 8, 1)) + y[:, None, None, None]).astype(np.float32)
    keras.utils.set_random_seed(0)
    conv = keras.layers.Conv2D(2, 1, activation="relu", kernel_initializer="ones")
    model = keras.Sequential(
        [keras.Input((8, 8, 1)), conv, keras.layers.Flatten(), keras.layers.Dense(3)]
    )

    stream = dataset(x, y).repeat().shuffle(5000, seed=1).batch(120).take(10)
    groups = [(tf.reshape(tf.nn.max_pool(conv(a), 4, 4, "VALID"), (120, -1)), b) for a, b in stream]
    clustering = np.mean([metrics.davies_bouldin_score(*group) for group in groups])
    batches = [(a.numpy(), b.numpy()) for a, b in dataset(x, y).repeat().batch(30).take(10)]
    accuracies = [
        np.mean(np.argmax(model(np.mean(list(itertools.combinations(a[b == c], 2)), 1)), 1) == c)
        for a, b in batches
        for c in range(3)
    ]
    expected = clustering * (1 - np.mean(accuracies))
    assert expected > 0
    assert value("winner", model, x, y, seed=5) == approx(expected, rel=1e-5)


class Unordered(Examples):
    """Examples with no stored order, of which `winner` takes each once."""

    def __init__(self, x, y):
        super().__init__(x.shape[1:])
        self.x, self.y = x, np.array(y)

    def draw(self, size, seed):
        return self.x[:size], self.y[:size]


def test_winner_by_hand():
    layers = [keras.layers.Conv2D(1, 1), keras.layers.Conv2D(1, 1, activation="relu")]
    model = keras.Sequential(
        [keras.Input((1, 1, 1)), *layers, keras.layers.Flatten(), keras.layers.Dense(3)]
    )
    # The first layer, whose clusters count, copies the pixel. The second is 0 up to 6.
    # Class 1 wins from 7 to 31.5, so of the blends 1, 12 and 31 the last is wrong.
    one = np.ones((1, 1, 1, 1))
    model.set_weights([np.array(a) for a in (one, [0], one, [-6], [[0, 1, 2]], [0, -1, -26.5])])
    probe = Probe(model, Unordered(np.reshape(LINE[0], (6, 1, 1, 1)), LINE[1]))
    worst_ratios = 3 / 11, 3 / 11, 3 / 19
    assert parse("winner").value(probe) == approx(np.mean(worst_ratios) * 1 / 3)


def many_classes():
    """Twenty classes of ten images, so that every mixup minibatch is the whole training set."""
    rng = np.random.RandomState(0)
    y = np.r_[np.full(10, 19), rng.permutation(190) % 19]
    layers = [keras.layers.Conv2D(4, 3), keras.layers.Flatten(), keras.layers.Dense(20)]
    return keras.Sequential([keras.Input((8, 8, 1)), *layers]), rng.rand(200, 8, 8, 1), y


def test_winner_runs_each_distinct_mixup_example_once(monkeypatch):
    model, x, y = many_classes()
    probe, sizes = Probe(model, dataset(x, y)), []
    run = probe.logit_batches
    monkeypatch.setattr(probe, "logit_batches", lambda x: sizes.append(len(x)) or run(x))
    parse("winner").value(probe)
    assert sizes == [20 * 45]


def test_winner_is_the_same_within_a_small_memory_limit(monkeypatch):
    model, x, y = many_classes()
    expected = value("winner", model, x, y)
    monkeypatch.setattr("pgdl_measures.examples.MAX_SAMPLE_BYTES", 360 * x[0].size * 4)
    probe, sizes = Probe(model, dataset(x, y)), []
    fetch = probe.stored_inputs
    monkeypatch.setattr(probe, "stored_inputs", lambda at: sizes.append(len(at)) or fetch(at))
    assert parse("winner").value(probe) == approx(expected, rel=1e-6)
    assert max(sizes) <= 120


def test_manifold_mixup_starts_after_the_first_nonlinearity():
    # SPLIT_NET with its ReLU as a layer of its own, where the midpoint of -2 and 2 keeps its class.
    layers = [keras.layers.Dense(2), keras.layers.BatchNormalization(), keras.layers.ReLU()]
    model = keras.Sequential([keras.Input((1,)), *layers, keras.layers.Dense(2)])
    model.layers[0].set_weights([np.array(each, float) for each in SPLIT_NET[:2]])
    model.layers[-1].set_weights([np.array(each, float) for each in SPLIT_NET[2:]])
    assert value("manifold_mixup", model, *SPLIT) == 0
    assert value("manifold_mixup(layer=0)", model, *SPLIT) == 0.5


def test_winner_on_a_sorted_set_warns_and_is_finite():
    y = np.repeat([0, 1], 7000)
    x = np.random.default_rng(0).normal(y[:, None] * 2 - 1.0)
    with pytest.warns(UserWarning, match="sorted by class"):
        assert np.isfinite(value("winner", dense_net(*SIGN_NET), x, y))


def test_image_measures_say_why_they_skip_flat_inputs():
    with pytest.raises(NotApplicable, match=r"augment_margin does not apply: it needs images"):
        value("augment_margin", dense_net(*SIGN_NET), *SIGNED)
