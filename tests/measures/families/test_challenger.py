import numpy as np
import pytest
from helpers import SIGN_NET, SPLIT, SPLIT_NET, dataset, dense_net, value

from pgdl_measures import Probe
from pgdl_measures.estimation.edges import EdgeModel
from pgdl_measures.estimation.synthetic import aligned
from pgdl_measures.families.challenger import synthetic_examples


def test_a_class_split_in_two_fails_at_its_centre():
    assert value("challenger", dense_net(*SPLIT_NET), *SPLIT) == 0.5


def test_the_training_error_is_taken_off():
    # -1 is mislabelled, and the class's one stand-in is its mean, 2, which is right.
    assert value("challenger", dense_net(*SIGN_NET), [[-1], [5]], [1, 1]) == 0 - 0.5


def test_stand_ins_keep_their_classes_mean_and_variance():
    y = np.arange(2000) % 2
    x = np.random.default_rng(0).normal(10 * y, 1 + y)[:, None]
    inputs, labels = synthetic_examples(Probe(dense_net(*SIGN_NET), dataset(x, y)), 7000)
    for label in (0, 1):
        made, real = inputs[:][labels == label], x[y == label]
        assert (made.mean(), made.std()) == pytest.approx((real.mean(), real.std()), abs=0.06)


def test_stand_ins_stay_in_the_datas_range():
    # About the mean, 5, two 0s or two 10s would land 7.07 away.
    inputs, _ = synthetic_examples(
        Probe(dense_net(*SIGN_NET), dataset([[0], [10]] * 2, [1] * 4)), 100
    )
    assert set(inputs[:].ravel()) == {0, 5, 10}


def test_probes_share_what_they_derive_only_under_one_seed():
    model, examples = dense_net(*SIGN_NET), dataset(*SPLIT)
    probes = [Probe(model, examples, seed) for seed in (0, 0, 1)]
    assert [probe.share("key", lambda n=n: n) for n, probe in enumerate(probes)] == [0, 0, 2]


def dots(*places):
    images = np.zeros((len(places), 9, 9, 1), np.float32)
    for image, place in zip(images, places, strict=True):
        image[place] = 1
    return images


def test_an_image_takes_its_targets_pose_where_that_is_within_reach():
    # The first by a shift; the second only by a flip, to column 6, and then a shift.
    targets = dots((5, 3), (3, 7))
    assert np.array_equal(aligned(dots((4, 2), (4, 2)), targets, 1, True), targets)


def test_an_image_never_stays_as_it_was():
    x = dots((4, 2))
    assert not np.array_equal(aligned(x, x, 1, True), x)


def test_stand_ins_are_made_of_reposed_images():
    # Both dots leave the centre, and light a pixel each at 1 / sqrt(2), or one together.
    model = dense_net(np.zeros((81, 2)), [0, 0], shape=(9, 9, 1))
    inputs, _ = synthetic_examples(Probe(model, dataset(dots(*[(4, 4)] * 6), [1] * 6)), 100)
    assert not inputs[:][:, 4, 4].any()
    assert inputs[:].max(axis=(1, 2, 3)).min() == pytest.approx(2**-0.5)


def strokes(shapes, is_inverted=False):
    """Noisy 16 x 16 pictures of some shapes, each at one of a few places."""
    rng = np.random.RandomState(0)
    y = np.arange(300) % len(shapes)
    x = rng.rand(300, 16, 16, 1).astype(np.float32) / 10
    for image, label, (row, column) in zip(x, y, rng.randint(2, 7, (300, 2)), strict=True):
        image[row : row + 8, column : column + 8, 0] += shapes[label]
    if is_inverted:
        x = x * rng.choice([-1, 1], (300, 1, 1, 1)) + 3 * rng.randn(300, 1, 1, 1)
    return np.float32(x), y


SLASH = np.eye(8)
BARS = [np.outer(np.ones(8), np.arange(8) // 2 == 1), np.outer(np.arange(8) // 2 == 1, np.ones(8))]


@pytest.mark.parametrize(
    ("shapes", "is_inverted", "expected"),
    [
        (
            [SLASH + SLASH[::-1], np.pad(np.zeros((6, 6)), 1, constant_values=1)],
            False,
            "SHIFT_AND_MIRROR",
        ),
        ([SLASH, SLASH[::-1]], False, "SHIFT"),  # each is the other's mirror image
        ([SLASH, SLASH[::-1], *BARS], True, "NONE"),
    ],
)
def test_the_training_images_decide_how_they_are_aligned(shapes, is_inverted, expected):
    assert EdgeModel(*strokes(shapes, is_inverted)).alignment.name == expected
