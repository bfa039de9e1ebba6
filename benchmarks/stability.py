"""Repeats the suite with other tuning and evaluation seeds, and prints how far its conclusions move.

python benchmarks/stability.py [REPETITION_COUNT]
"""

import json
import sys
import tempfile
from itertools import permutations
from pathlib import Path
from subprocess import check_output
from unittest.mock import patch

import numpy as np
from timing import NNEXP

import nnexp
from nnexp.analysis.statistics import ALPHA
from nnexp.execution import worker
from nnexp.limits import FIRST_EVALUATION_SEED
from nnexp.trainers.fitting import train_methods


def summarize_suite(directory: Path, repetition: int) -> dict[str, dict]:
    """Run the suite with every seed shifted inside the trainers, and return the summary of each method."""
    offset = 2 * FIRST_EVALUATION_SEED * repetition

    def train_shifted_seeds(split, cells):
        return train_methods(split, [(m, range(s.start + offset, s.stop + offset)) for m, s in cells])

    with patch.object(worker, "train_methods", train_shifted_seeds):  # forked workers inherit it
        nnexp.run("suite", out=directory, quiet=True)
    records = json.loads(check_output([NNEXP, "table", directory, "--summary", "--format", "json"]))
    return {record["method"]: record for record in records}


def list_significant_pairs(summary: dict[str, dict]) -> set[tuple[str, str]]:
    """Return each winner with its loser."""
    return {
        (first, second)
        for first, second in permutations(summary, 2)
        if summary[first][f"p:{second}"] <= ALPHA
        and summary[first][f"wins:{second}"] > summary[first][f"losses:{second}"]
    }


if __name__ == "__main__":
    summaries = []
    for repetition in range(int(sys.argv[1]) if sys.argv[1:] else 3):
        with tempfile.TemporaryDirectory() as directory:
            summaries.append(summary := summarize_suite(Path(directory), repetition))
        ranks = {method: round(record["mean_rank"], 2) for method, record in summary.items()}
        print(ranks, "significant:", sorted(list_significant_pairs(summary)), flush=True)
    mean_ranks = np.array([[record["mean_rank"] for record in each.values()] for each in summaries])
    print("Largest move from the first:", np.abs(mean_ranks[1:] - mean_ranks[0]).max(axis=1).round(2))
    reversed_pairs = {
        (first, second)
        for first, second in set().union(*map(list_significant_pairs, summaries))
        if any(each[first][f"wins:{second}"] < each[first][f"losses:{second}"] for each in summaries)
    }
    print("Significant pairs that reverse:", sorted(reversed_pairs) or "none")
