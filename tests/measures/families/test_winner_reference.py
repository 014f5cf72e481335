"""`winner` against its authors' own program, on all 96 reference models."""

import pytest
from helpers import read

from pgdl.contract.loading import load_model
from pgdl.contract.shards import load_dataset
from pgdl.contract.tasks import find_tasks
from pgdl_measures.entry import Entry

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("zoo", ["cifar_vgg", "fashion_nin"])
def test_winner_matches_the_authors(reference, zoo):
    (task,) = find_tasks(reference(f"zoos/{zoo}.zip"))
    dataset = load_dataset(task.folder)
    found = {m: Entry().complexity(load_model(task.folder / m), dataset) for m in task.models()}
    expected = {m: row["winner"] for m, row in read(reference(f"winner/{zoo}.json")).items()}
    assert found == pytest.approx(expected, rel=0.01)
