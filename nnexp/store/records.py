"""The records that describe cells and batches. Every stored key is explicit; see docs/formats.md."""

from dataclasses import dataclass, field
from typing import Any

from nnexp.network import Network

type Json = dict[str, Any]


@dataclass(frozen=True)
class DataInfo:
    name: str
    source: Json  # the data set as the config spells it
    digest: str  # of the columns, the split and the scaling
    generated: bool
    regression: bool
    folds: int | None

    def to_json(self) -> Json:
        return {
            "name": self.name,
            "source": self.source,
            "hash": self.digest,
            "generated": self.generated,
            "regression": self.regression,
            "folds": self.folds,
        }

    @staticmethod
    def from_json(record: Json) -> DataInfo:
        return DataInfo(
            name=record["name"],
            source=record["source"],
            digest=record["hash"],
            generated=record["generated"],
            regression=record["regression"],
            folds=record["folds"],
        )


@dataclass(frozen=True)
class CellInfo:
    id: str
    method: str
    version: str
    settings: Json
    non_default_names: list[str]  # of the settings that differ from their defaults
    layers: list[int]
    data: DataInfo
    label: str | None = None
    published: Json = field(default_factory=dict)
    added_settings: Json = field(default_factory=dict)  # the value of each in a cell that predates it
    trial: int | None = None  # the index of a cell that `trials` drew
    searched: tuple[str, ...] = ()  # the settings that were drawn
    protocol: Json = field(default_factory=dict)  # the settings that all methods share under `trials`
    protocol_deviations: tuple[str, ...] = ()  # those that this method cannot follow

    def to_json(self) -> Json:
        optional = {
            "label": self.label,
            "published": self.published,
            "added_settings": self.added_settings,
            "trial": self.trial,
            "searched": list(self.searched),
            "protocol": self.protocol,
            "protocol_deviations": list(self.protocol_deviations),
        }
        return {
            "id": self.id,
            "method": self.method,
            "version": self.version,
            "settings": self.settings,
            "chosen": self.non_default_names,
            "layers": self.layers,
            "data": self.data.to_json(),
        } | {key: value for key, value in optional.items() if value not in (None, [], {})}

    @staticmethod
    def from_json(record: Json) -> CellInfo:
        return CellInfo(
            id=record["id"],
            method=record["method"],
            version=record["version"],
            settings=record["settings"],
            non_default_names=record["chosen"],
            layers=record["layers"],
            data=DataInfo.from_json(record["data"]),
            label=record.get("label"),
            published=record.get("published", {}),
            added_settings=record.get("added_settings", {}),
            trial=record.get("trial"),
            searched=tuple(record.get("searched", ())),
            protocol=record.get("protocol", {}),
            protocol_deviations=tuple(record.get("protocol_deviations", ())),
        )


@dataclass(frozen=True)
class BatchHeader:
    cell: CellInfo
    fold: int
    seeds: range
    network: Network
    encoding: Json  # from columns to inputs and targets, as in a model
    baseline: Json  # the scores of predicting the majority class or the mean
    train_row_count: int
    validation_row_count: int
    test_row_count: int
    array_names: tuple[str, ...]
    cpu_seconds: float | None  # None in format 1
    versions: dict[str, str]  # of nnexp, Python and the libraries
    machine: dict[str, str]

    def to_json(self) -> Json:
        return {
            "cell": self.cell.to_json(),
            "fold": self.fold,
            "seeds": [self.seeds.start, self.seeds.stop],
            "network": {
                "sizes": list(self.network.sizes),
                "activation": self.network.activation,
                "output": self.network.output,
                "shortcuts": self.network.shortcuts,
            },
            "encoding": self.encoding,
            "baseline": self.baseline,
            "rows": {
                "train": self.train_row_count,
                "validation": self.validation_row_count,
                "test": self.test_row_count,
            },
            "arrays": list(self.array_names),
            "cpu_seconds": self.cpu_seconds,
            "versions": self.versions,
            "machine": self.machine,
        }

    @staticmethod
    def from_json(record: Json) -> BatchHeader:
        network, row_counts = record["network"], record["rows"]
        return BatchHeader(
            cell=CellInfo.from_json(record["cell"]),
            fold=record["fold"],
            seeds=range(*record["seeds"]),
            network=Network(
                tuple(network["sizes"]),
                network["activation"],
                network["output"],
                network.get("shortcuts", False),
            ),
            encoding=record["encoding"],
            baseline=record["baseline"],
            train_row_count=row_counts["train"],
            validation_row_count=row_counts["validation"],
            test_row_count=row_counts["test"],
            array_names=tuple(record["arrays"]),
            cpu_seconds=record.get("cpu_seconds"),
            versions=record["versions"],
            machine=record["machine"],
        )
