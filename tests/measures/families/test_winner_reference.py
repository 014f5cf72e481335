"""`winner` against its authors' own program, on the sample and on the reference zoos."""

from pathlib import Path

import pytest
from helpers import KIT, read

from pgdl.contract.loading import load_model
from pgdl.contract.shards import load_dataset
from pgdl.contract.tasks import find_tasks
from pgdl_measures.entry import Entry

# Written by benchmarks/peers/authors_winner.py.
AUTHORS = read(Path(__file__).with_name("authors_winner.json"))["tasks"]


def require_values(task, expected):
    dataset = load_dataset(task.folder)
    values = {
        name: Entry().complexity(load_model(task.folder / name), dataset) for name in expected
    }
    assert values == pytest.approx(expected, rel=0.01)


@pytest.mark.parametrize("step", [7, pytest.param(1, marks=pytest.mark.slow)])
@pytest.mark.parametrize("name", ["fashion_vgg", "house_numbers"])
def test_winner_matches_the_authors_on_the_sample(name, step):
    (task,) = find_tasks(KIT / "sample_data", name)
    require_values(task, {model: AUTHORS[name][model] for model in task.models()[::step]})


@pytest.mark.slow
@pytest.mark.parametrize("zoo", ["cifar_vgg", "fashion_nin"])
def test_winner_matches_the_authors_on_the_reference_zoos(reference, zoo):
    (task,) = find_tasks(reference(f"zoos/{zoo}.zip"))
    recorded = read(reference(f"winner/{zoo}.json"))
    require_values(task, {model: recorded[model]["winner"] for model in task.models()})
