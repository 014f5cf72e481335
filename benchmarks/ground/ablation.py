"""What each part of estimated_gap adds, on the development sets that are not fine-tuned."""

import argparse
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from score import SEALED, loss, own_set, tau
from sets import SETS

from pgdl.data.arrays import rows_of
from pgdl_measures import Probe
from pgdl_measures.estimation.trial import PARENTS
from pgdl_measures.families import estimated_gap as method

TRAINING_EXAMPLES = 5000


def estimates(probe: Probe) -> dict[str, float]:
    whole, train = method.trial_of(probe), probe.sample(TRAINING_EXAMPLES)
    accuracy = np.mean(probe.logits(train.x).argmax(axis=1) == train.y)
    logits = [probe.sample_logits(PARENTS), *(probe.logits(x) for x, _ in whole.generations)]
    found = method.accuracies_on(whole, [each.argmax(axis=1) for each in logits], probe.count())
    variants = {
        "whole": found,
        "no second generation": found._replace(further_drop=0),
        "no teacher": found._replace(soft_left_out=None),
        "no allowance for wrong labels": found._replace(wrong_labels=0),
        "the drop alone": method.Accuracies(found.training, found.synthetic),
    }
    return {name: accuracy - method.gap_from(each) for name, each in variants.items()}


def judged(name: str, home: Path) -> pd.DataFrame:
    models, (x, y), hits = own_set(name, home)
    examples, truth = rows_of(x.cpu().numpy(), y.cpu().numpy()), hits.mean(axis=1)
    table = pd.DataFrame([estimates(Probe(model, examples)) for model in models.values()])
    return pd.DataFrame(
        {
            "loss": loss(found, truth),
            "error": 100 * abs(found - truth).mean(),
            "tau": tau(found, truth),
        }
        for found in table.to_numpy().T
    ).set_index(table.columns)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--home", type=Path, default=Path("out/ground"), help="holds data/")
    home = parser.parse_args().home
    names = [name for name in SETS if name not in SEALED and not SETS[name].synthetic]
    with warnings.catch_warnings(action="ignore"):
        table = pd.concat({name: judged(name, home) for name in names})
    print(table.round(2).to_string())
    print(table.groupby(level=1, sort=False).mean().round(2).to_string())
