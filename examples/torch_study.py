"""A study, from a measure in PyTorch to a table for a paper.

It needs PyTorch, and writes out/study/table.tex and out/study/report.html.
"""

import subprocess
import sys
from pathlib import Path

import torch

import pgdl
from pgdl_measures import Probe, measure


@measure(framework="torch")
def jacobian_rank(probe: Probe, *, samples: int = 100) -> float:
    """Compute the mean stable rank of the logits' Jacobian with respect to the input."""
    x = probe.as_input(probe.sample(samples).x).requires_grad_()
    logits = probe.model(x)
    rows = [torch.autograd.grad(column.sum(), x, retain_graph=True)[0] for column in logits.T]
    squares = torch.linalg.svdvals(torch.stack(rows, dim=1).flatten(2)).square()
    return (squares.sum(dim=1) / squares[:, 0]).mean()


if __name__ == "__main__":
    examples = Path(__file__).resolve().parent
    folder = examples.parent / "sample_data/input_data/digits_dense"

    # First try it on a few models, as in a notebook.
    task = pgdl.load_task(folder, framework="torch")
    few = {name: task.models[name] for name in list(task.models)[:4]}
    print(pgdl.evaluate(few, task.data, jacobian_rank).join(task.gaps))

    # Then set it against its rivals, with intervals and the chance level.
    command = [sys.executable, "-m", "pgdl", "compare", folder, "--out", "out/study"]
    command += ["--plugin", Path(__file__).resolve(), "--measure", "Jacobian rank=jacobian_rank"]
    command += ["--measure", "Natekar & Sharma=winner", "--measure", "Path norm=path_norm"]
    command += ["--fit", "All three=*"]
    subprocess.run(command, check=True)
    print(Path("out/study/table.tex").read_text())
