"""PyTorch's forms of data, and its files of weights."""

import argparse
import copy
import pickle
import re
from collections import defaultdict
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import KIT
from helpers import pgdl as command

import pgdl
from pgdl.data.sources.loaders import _sampled

torch = pytest.importorskip("torch", reason="needs PyTorch: pip install '.[torch]'")
D = torch.utils.data
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

X = torch.randn(100, 4, generator=torch.Generator().manual_seed(0))
Y = (X[:, 0] > 0).long()
PAIRS = D.TensorDataset(X, Y)
MEASURE = "margin(samples=30)"
CODE = "import torch\ndef make():\n    return torch.nn.Sequential(torch.nn.Linear(4, 2))\n"


@pytest.fixture(scope="module")
def net():
    model = torch.nn.Sequential(torch.nn.Linear(4, 2))
    model.load_state_dict({"0.weight": torch.eye(2, 4).flip(0), "0.bias": torch.zeros(2)})
    return model


@pytest.fixture(scope="module")
def expected(net):
    return pgdl.evaluate(net, (X.numpy(), Y.numpy()), MEASURE).iloc[0].to_dict()


class Stream(D.IterableDataset):
    def __iter__(self):
        return zip(X, Y, strict=True)


class OnDevice:
    def __iter__(self):
        return iter(D.DataLoader(PAIRS, 50))

    def __len__(self):
        return 2


def with_others():
    return D.TensorDataset(torch.cat([X, -X]), torch.cat([Y, Y]))


FORMS = {
    "tensors": lambda: (X.clone().requires_grad_(), Y),
    "dataset": lambda: PAIRS,
    "list of pairs": lambda: list(zip(X, Y.tolist(), strict=True)),
    "loader": lambda: D.DataLoader(PAIRS, 7),
    "shuffling": lambda: D.DataLoader(PAIRS, 7, shuffle=True, drop_last=True),
    "dicts": lambda: D.DataLoader([{"image": x, "label": y, "id": 1} for x, y in PAIRS], 8),
    "with indices": lambda: D.DataLoader(D.TensorDataset(X, Y, torch.arange(100)), 8),
    "a part by sampler": lambda: D.DataLoader(
        with_others(), sampler=D.SubsetRandomSampler(range(100))
    ),
    "a part by list": lambda: D.DataLoader(with_others(), sampler=list(range(100))),
    "weighted": lambda: D.DataLoader(PAIRS, sampler=D.WeightedRandomSampler([1] * 100, 9)),
    "collating": lambda: D.DataLoader(range(100), 8, collate_fn=lambda rows: (X[rows], Y[rows])),
    "wrapped loader": lambda: OnDevice(),
    "stream": Stream,
    "loader of a stream": lambda: D.DataLoader(Stream(), 8),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_the_data_agrees_and_leaves_the_random_state(net, expected, form):
    state = torch.get_rng_state()
    assert pgdl.evaluate(net, FORMS[form](), MEASURE).iloc[0].to_dict() == expected
    assert torch.equal(torch.get_rng_state(), state)


def test_random_transforms_are_refused(net):
    class Noisy(D.TensorDataset):
        def __getitem__(self, place):
            return X[place] + torch.rand(()) / 100, Y[place]

    with pytest.raises(pgdl.PgdlError, match="transforms are random"):
        pgdl.evaluate(net, D.DataLoader(Noisy(X, Y)), MEASURE)


def test_files_of_weights_load_into_what_build_returns(net, expected, here):
    from safetensors.torch import save_file

    state = net.state_dict()
    torch.save(state, "plain.pt")
    torch.save(torch.nn.DataParallel(net).state_dict(), "parallel.pth")
    torch.save(
        {
            "loss": np.mean([1.0]),
            "args": argparse.Namespace(lr=1),
            "state_dict": {f"net._orig_mod.{k}": v for k, v in state.items()},
        },
        "c.ckpt",
    )
    save_file(state, "safe.safetensors")
    Path("my_net.py").write_text(CODE)
    np.savez("train.npz", x=X.numpy(), y=Y.numpy())
    files = "plain.pt", "parallel.pth", "c.ckpt", "safe.safetensors"
    common = "--data", "train.npz", "--build", "my_net.py:make"
    run = command("rank", *files, *common, "--measure", MEASURE, "--out", "r.csv")
    assert run.code == 0, run.text
    assert pd.read_csv("r.csv")[MEASURE].tolist() == pytest.approx([expected[MEASURE]] * 4)
    assert command("rank", "plain.pt", *common, "--layers").text.split()[-5:] == [
        *("0", "0", "(2,)", "True", "False")
    ]
    assert "--build my_net.py:make" in command("rank", "plain.pt", "--data", "train.npz").text


class Trap:
    def __reduce__(self):
        return open, ("sprung", "w")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (Trap(), "never unpickles code"),
        (torch.nn.Linear(4, 2), r"model\.state_dict\(\)"),
        ({"0.weight": torch.zeros(2, 4)}, "Only one of them has 0.bias"),
        ({"0.weight": torch.zeros(3, 4), "0.bias": torch.zeros(3)}, "size mismatch"),
    ],
)
def test_a_file_of_code_or_of_other_weights_is_refused(here, content, message):
    torch.save(content, "a.pt")
    with pytest.raises(pgdl.PgdlError, match=message):
        pgdl.evaluate("a.pt", (X, Y), build=lambda: torch.nn.Sequential(torch.nn.Linear(4, 2)))
    assert not Path("sprung").exists()


def test_a_stream_that_can_be_read_once_is_read_whole(net, expected, monkeypatch):
    class Once(D.IterableDataset):
        def __init__(self):
            self.rows = zip(X, Y, strict=True)

        def __iter__(self):
            yield from self.rows

    row = pgdl.evaluate(net, Once(), MEASURE).iloc[0].to_dict()
    assert "only once" in row.pop("note")
    assert row == expected
    monkeypatch.setattr("pgdl.data.sources.batches.HELD_BYTES", 1)
    assert pgdl.evaluate(net, Stream(), MEASURE).iloc[0].to_dict() == expected
    with pytest.raises(pgdl.PgdlError, match="only once"):
        pgdl.evaluate(net, Once(), MEASURE)


def test_a_stream_that_augments_is_refused(net):
    class Noisy(D.IterableDataset):
        def __iter__(self):
            return zip(X + torch.rand(X.shape) / 100, Y, strict=True)

    with pytest.raises(pgdl.PgdlError, match="transforms are random"):
        pgdl.evaluate(net, Noisy(), MEASURE)


class Shard(D.Sampler):
    """One process's share of another sampler, as in Lightning."""

    def __init__(self, sampler):
        self.sampler, self.num_replicas, self.rank = sampler, 4, 1

    def __iter__(self):
        return iter(list(self.sampler)[self.rank :: self.num_replicas])


@pytest.mark.parametrize(
    ("sampler", "count"),
    [
        (D.DistributedSampler(PAIRS, 3, 1, drop_last=True), 100),
        (D.DistributedSampler(PAIRS, 2, 0, shuffle=False), 100),
        (Shard(D.RandomSampler(PAIRS)), 100),
        (Shard(D.SubsetRandomSampler(range(60))), 60),
        (D.RandomSampler(PAIRS, replacement=True, num_samples=10), 100),
        (D.WeightedRandomSampler([1] * 50 + [2] * 20 + [0] * 30, 100), 70),
        (D.SubsetRandomSampler(range(45)), 45),
    ],
)
def test_a_loader_gives_all_that_any_process_draws_in_any_epoch(sampler, count):
    loader = D.DataLoader(PAIRS, 8, sampler=sampler, drop_last=True)
    assert _sampled(loader).tolist() == list(range(count))


def test_a_share_that_cannot_be_completed_is_named(net):
    class Share(list):
        world_size = 2

    loader = D.DataLoader(PAIRS, sampler=Share(range(0, 100, 2)))
    assert "one process's share" in pgdl.evaluate(net, loader, MEASURE).note.item()


def test_a_loader_that_pads_each_batch_is_refused():
    def collate(items):
        steps, labels = zip(*items, strict=True)
        return torch.nn.utils.rnn.pad_sequence(steps, True, -9), torch.stack(labels)

    items = [(X[row, :1].repeat(1 + row % 17 + 30 * (row == 99)), Y[row]) for row in range(100)]
    with pytest.raises(pgdl.PgdlError, match="pads each batch"):
        pgdl.estimate(lambda x: x.max(axis=1), D.DataLoader(items, 8, collate_fn=collate))


def test_an_estimator_of_a_loader_can_be_pickled(net):
    x = X + 2 * Y[:, None] - 1  # so that every column tells the class
    estimator = pgdl.Estimator(D.DataLoader(range(100), 8, collate_fn=lambda at: (x[at], Y[at])))
    fresh = pickle.dumps(estimator)
    assert pickle.loads(fresh)(net) == estimator(net) == pickle.loads(pickle.dumps(estimator))(net)


@pytest.mark.parametrize("job", [("rank",), ("estimate", "--workers", 1)])
def test_the_commands_normalise_as_the_manual_does(here, job):
    (recipe,) = re.findall(r"```py\n(.*?)```", (KIT / "docs/pytorch.md").read_text(), re.S)
    make = "torch.nn.Sequential(torch.nn.Conv2d(3, 2, 5), torch.nn.Flatten())"
    Path("my_net.py").write_text(f"{recipe}\ndef make():\n    return {make}\n")
    pixels = torch.randint(256, (120, 5, 5, 3), generator=torch.Generator().manual_seed(0))
    mean, spread = torch.tensor([0.485, 0.456, 0.406]), torch.tensor([0.229, 0.224, 0.225])
    model = eval(make)
    y = model(((pixels / 255 - mean) / spread).movedim(-1, 1)).argmax(1)
    np.savez("train.npz", x=np.uint8(pixels), y=y)
    torch.save(model.state_dict(), "a.pt")
    flags = "--build", "my_net.py:make", "--preprocess", "my_net.py:normalize", "--out", "r.csv"
    run = command(*job, "a.pt", "--data", "train.npz", *flags)
    assert run.code == 0, run.text
    assert pd.read_csv("r.csv").train_accuracy.item() == 1


def test_a_checkpoints_other_objects_are_left_unread_and_the_users_safe_list_stays(
    net, expected, here
):
    extras = (
        Path("data"),
        np.uint8(1),
        np.ones(2),
        Trap(),
        defaultdict(list, a=[1]),
        argparse.Namespace(),
    )
    torch.save({"state_dict": net.state_dict(), "extras": extras}, "a.ckpt")
    with torch.serialization.safe_globals([argparse.Namespace]):
        before = set(torch.serialization.get_safe_globals())
        row = pgdl.evaluate("a.ckpt", (X, Y), MEASURE, build=lambda: copy.deepcopy(net)).iloc[0]
        assert set(torch.serialization.get_safe_globals()) == before
    assert row.to_dict() == expected
    assert not Path("sprung").exists()


def test_a_shared_weight_is_read_from_the_one_name_that_a_file_has(here):
    from safetensors.torch import save_model

    def make():
        shared = torch.nn.Linear(4, 4)
        return torch.nn.Sequential(shared, torch.nn.Tanh(), shared)

    save_model(model := make(), "a.safetensors")
    table = pgdl.evaluate([model, "a.safetensors"], (X, Y), MEASURE, build=make)
    assert table[MEASURE].iloc[0] == table[MEASURE].iloc[1]
