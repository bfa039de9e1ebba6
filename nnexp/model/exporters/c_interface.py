"""What the float and integer headers share: identifiers, constants, names and the include guard."""

from collections.abc import Sequence
from dataclasses import dataclass
from hashlib import sha256
from itertools import count
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from nnexp.data.encoding import ColumnEncoder, NumericScaler, OneHotEncoder
from nnexp.model.description import describe_numeric_input, describe_origin, describe_score, describe_size
from nnexp.model.exporters import c_syntax
from nnexp.model.exporters.float_precision import MAX_FLOAT
from nnexp.model.json_format import encode_json
from nnexp.model.model import Model
from nnexp.version import __version__


@dataclass(frozen=True)
class _Constant:
    identifier: str
    index: int
    text: str


class _ConstantNames:
    """Gives each text a distinct macro name."""

    def __init__(self, prefix: str) -> None:
        self._prefix = prefix
        self._identifiers = {f"{prefix}_INPUT_COUNT", f"{prefix}_OUTPUT_COUNT"}

    def define_constants(self, group: str, texts: Sequence[str]) -> list[_Constant]:
        constants = []
        for index, text in enumerate(texts):
            identifier = base = f"{self._prefix}_{group}_{c_syntax.to_identifier_part(text) or index}"
            suffixes = count(index)
            while identifier in self._identifiers:
                identifier = f"{base}_{next(suffixes)}"
            self._identifiers.add(identifier)
            constants.append(_Constant(identifier, index, text))
        return constants


def render_header(template_name: str, model: Model, name: str, **values: Any) -> bytes:
    """Render a template that extends c_interface.h.jinja. `name` gives the prefix of its identifiers."""
    prefix = c_syntax.to_identifier_part(name)
    prefix = prefix if prefix[:1].isalpha() else f"MODEL_{prefix}".rstrip("_")
    names = _ConstantNames(prefix)
    inputs = names.define_constants("INPUT", [encoder.name for encoder in model.inputs])
    levels = {
        index: names.define_constants(
            inputs[index].identifier.replace(f"{prefix}_INPUT_", "LEVEL_", 1), encoder.levels
        )
        for index, encoder in enumerate(model.inputs)
        if isinstance(encoder, OneHotEncoder)
    }
    loader = PackageLoader(__package__, "")
    environment = Environment(trim_blocks=True, lstrip_blocks=True, undefined=StrictUndefined, loader=loader)
    environment.filters |= {
        "comment": c_syntax.format_comment_text,
        "literal": c_syntax.format_string_literal,
        "float_literal": c_syntax.format_float_literal,
    }
    header = environment.get_template(template_name).render(
        values,
        version=__version__,
        title=describe_origin(model),
        size=describe_size(model),
        score=describe_score(model),
        prefix=prefix.lower(),
        PREFIX=prefix,
        # In the include guard, so that two headers with one prefix fail to compile, and none is skipped.
        digest=sha256(encode_json(model) + template_name.encode()).hexdigest()[:8].upper(),
        inputs=inputs,
        input_descriptions=[
            _describe_input(model, each, levels.get(i)) for i, each in enumerate(model.inputs)
        ],
        levels=[constant for constants in levels.values() for constant in constants],
        outputs=names.define_constants("CLASS" if model.classes else "OUTPUT", model.output_names),
        is_classification=bool(model.classes),
        threshold=model.threshold,
        decision="the most probable class"
        if model.threshold is None
        else f"class 1 if its probability exceeds {model.threshold:g}, else of class 0",
        markers=[
            (index, marker)
            for index, each in enumerate(model.inputs)
            for marker in model.list_numeric_markers(each)
            if abs(marker) <= MAX_FLOAT
        ],
    )
    return header.encode()


def _describe_input(model: Model, encoder: ColumnEncoder, levels: list[_Constant] | None) -> str:
    if not isinstance(encoder, NumericScaler):
        return f"{encoder.name}: a level constant" + (f", such as {levels[0].identifier}" if levels else "")
    return f"{encoder.name}: {describe_numeric_input(model, encoder)}"
