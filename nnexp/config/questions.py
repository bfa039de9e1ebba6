"""The wording of the questions about a table's columns, and the option that gives each answer."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

from nnexp.config.quoting import format_yaml_value, quote_argument
from nnexp.data.inference.options import Question
from nnexp.data.spec import DataSpec
from nnexp.errors import InputError, format_count

_TEXTS = {
    "copy": "Is '{column}' a copy of the target '{target}'? One determines the other.",
    "counter": "Is '{column}' a row number? It counts the rows, but it also predicts '{target}'.",
    "group": "Does '{column}' label repeated measures of a subject? Its rows are alike in '{target}'.",
}
_MEANINGS: dict[str, dict[Literal["ignore", "keep", "group"], str]] = {
    "copy": {"ignore": "yes, leave it out", "keep": "no, it is an input that is known before the target"},
    "counter": {"ignore": "yes, leave it out", "keep": "no, it is an input, such as a dose or a time"},
    "group": {"group": "yes, test on unseen subjects", "keep": "no, it is an input whose values will recur"},
}


@dataclass(frozen=True)
class Answer:
    option: Literal["ignore", "keep", "group"]
    value: str | Literal[False]
    meaning: str

    def format_option(self) -> str:
        return f"{self.option}: {format_yaml_value(self.value if self.option == 'group' else [self.value])}"

    def format_flag(self) -> str:
        return "--no-group" if self.value is False else f"--{self.option} {quote_argument(self.value)}"

    def apply(self, spec: DataSpec) -> DataSpec:
        value = self.value if self.option == "group" else [*getattr(spec, self.option), self.value]
        return spec.model_copy(update={self.option: value})


def format_question(question: Question) -> str:
    return _TEXTS[question.role].format(column=question.column, target=question.target)


def list_answers(question: Question) -> list[Answer]:
    answers = [Answer(option, question.column, text) for option, text in _MEANINGS[question.role].items()]
    if question.role == "group":
        answers.append(Answer("group", False, "no, all rows are independent, even equal ones"))
    return answers


def reject_questions(
    file: str, questions: Sequence[Question], format_answer: Callable[[Answer], str]
) -> None:
    """Raise one InputError with all `questions`, if there are any."""
    count = format_count(len(questions), "question")
    lines = [f"{file}: the score depends on {count}. Answer each with one of its options."]
    for question in questions:
        lines.append(format_question(question))
        lines += (f"  {format_answer(answer):<28}  # {answer.meaning}" for answer in list_answers(question))
    if questions:
        raise InputError("\n".join(lines))
