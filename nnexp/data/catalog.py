"""The options of the bundled data files, which are loaded like a user's. datasets/README.md credits them."""

from typing import Any

SPLIT_OPTIONS = ("folds", "split_seed")  # that a config may give for one of `TABLES`


def _describe_table(target: str, task: str = "classification", **options: Any) -> dict[str, Any]:
    return {"target": [target], "task": task, "missing_values": [], **options}


def _describe_monk_problem(number: int) -> dict[str, Any]:
    return {
        "path": f"monk{number}_train.csv",
        "test": f"monk{number}_test.csv",
        "target": ["class"],
        "ignore": ["id"],
        "categorical": ["a1", "a2", "a3", "a4", "a5", "a6"],
    }


def _describe_glass_partition(partition: int, is_large: bool) -> dict[str, Any]:
    return {
        "path": "glass.csv",
        "target": ["type"],
        "task": "classification",
        "ignore": ["id", *(f"partition{other}" for other in (1, 2, 3) if other != partition)],
        "split": f"partition{partition}",
        "train_on_validation": is_large,
        "scale": "minmax",
    }


# Their splits are drawn. Each is the file NAME.csv, and every column that is not ignored is an input.
TABLES = {
    "australian": _describe_table("class", categorical=["a4", "a5", "a6", "a12"]),
    "breast_cancer": _describe_table("diagnosis"),
    "contraceptive": _describe_table("method", categorical=["husband_occupation"]),
    "glass": _describe_table("type", ignore=["id", "partition1", "partition2", "partition3"]),
    "heart": _describe_table("class", categorical=["chest_pain", "resting_ecg", "thal"]),
    "housevotes": _describe_table("party"),
    "ionosphere": _describe_table("class"),
    "iris": _describe_table("species"),
    "segment": _describe_table("class", ignore=["pixel_count"]),
    "sonar": _describe_table("class"),
    "tic_tac_toe": _describe_table("class"),
    "vehicle": _describe_table("class"),
    "wine": _describe_table("cultivar"),
    "auto": _describe_table("mpg", "regression", categorical=["origin"]),
    "concrete": _describe_table("compressive_strength", "regression"),
    "cpus": _describe_table("perf", "regression"),
    "diabetes": _describe_table("progression", "regression"),
}
BUNDLED = (
    {f"monk{number}": _describe_monk_problem(number) for number in (1, 2, 3)}
    | {
        f"glass{partition if partition > 1 else ''}_{size}": _describe_glass_partition(partition, size == "l")
        for partition in (1, 2, 3)
        for size in "sl"
    }
    | {name: {"path": f"{name}.csv", **options} for name, options in TABLES.items()}
)
