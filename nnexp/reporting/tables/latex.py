"""Tables as LaTeX with booktabs, in a file that compiles standalone and can also be input into a paper."""

import re
import unicodedata
from collections.abc import Iterator

from nnexp.reporting.tables.table import Bold, Table

PAGE_ROW_COUNT = 40
COMPACT_ROW_COUNT = 30  # a longer table fits a page with its notes only at a smaller line spacing

_PREAMBLE = r"""% Compiles alone. To \input it into a paper, load booktabs and graphicx there.
\ifdefined\tablename \def\nnexpEnd{}\else \def\nnexpEnd{\end{document}}
\documentclass{article}
\usepackage[T1]{fontenc}
\IfFileExists{lmodern.sty}{\usepackage{lmodern}}{}
\usepackage{booktabs,graphicx}
\begin{document}
\fi
"""
_SYMBOLS = {character: f"\\{character}" for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}",
    "<": r"\textless{}", ">": r"\textgreater{}", "[": "{[}", "*": "{*}", "`": r"\textasciigrave{}",
    "±": r"$\pm$", "×": r"$\times$", "−": "$-$", "∞": r"$\infty$", "≤": r"$\leq$", "≥": r"$\geq$",
    "→": r"$\to$", "–": "--", "—": "---", "†": r"\dag{}", "‘": "`", "’": "'", "“": "``", "”": "''",
    "‡": r"\ddag{}", "↑": r"$\uparrow$", "↓": r"$\downarrow$", "²": r"\textsuperscript{2}",
}  # fmt: skip
_SPREAD = re.compile(r"(>?-?[\d.]+|unsolved) ([±[(].*)")
_GREEK = re.compile(r"GREEK (SMALL|CAPITAL) LETTER (?!OMICRON)([A-Z]+)")
_GREEK_CAPITALS = "ΓΔΘΛΞΠΣΥΦΨΩ"  # the others look like Latin letters and have no command
_NOT_IN_OT1 = '"«»ÐðÞþĐđŊŋĄąĘęĮįŲų'  # the default font encoding of a document lacks these
_NOT_IN_T1 = "ĦħĸĿŀŉŦŧſ"


def render_latex(tables: list[Table]) -> str:
    parts, pending_row_count = [_PREAMBLE], 0
    for table in tables:
        for start in range(0, len(table.rows), PAGE_ROW_COUNT):
            parts.append("\n".join(_render_environment(table, start)) + "\n")
            pending_row_count += 8 + len(table.rows[start : start + PAGE_ROW_COUNT])
            if pending_row_count > 4 * PAGE_ROW_COUNT:  # LaTeX limits the number of unplaced floats
                parts.append("\\clearpage\n")
                pending_row_count = 0
    return "\n".join([*parts, "\\nnexpEnd\n"])


def _render_environment(table: Table, start: int) -> Iterator[str]:
    yield r"\begin{table}[htbp]"
    yield r"\centering"
    caption = f"{table.title} (continued)" if start else ". ".join(filter(None, [table.title, table.caption]))
    yield rf"\caption{{{escape_latex(caption)}}}"
    if table.label and not start:
        yield rf"\label{{{table.label}}}"
    yield r"\smallskip\setlength{\tabcolsep}{4pt}"
    if len(table.rows) > COMPACT_ROW_COUNT:
        yield r"\renewcommand{\arraystretch}{0.85}"
    yield r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%"
    alignment = "".join("l" if table.is_left_aligned(index) else "r" for index in range(len(table.header)))
    yield rf"\begin{{tabular}}{{{alignment}}}"
    yield from (r"\toprule", _render_row(table.header), r"\midrule")
    for index, row in enumerate(table.rows[start : start + PAGE_ROW_COUNT], start):
        if index in table.breaks and index > start:
            yield r"\midrule"
        yield _render_row(row)
    yield from (r"\bottomrule", r"\end{tabular}}")
    if table.notes_with_bold and start + PAGE_ROW_COUNT >= len(table.rows):
        yield r"\par\smallskip\parbox{\linewidth}{\footnotesize\raggedright"
        yield escape_latex(" ".join(table.notes_with_bold)) + "}"
    yield r"\end{table}"


def _render_row(entries: list[str]) -> str:
    return " & ".join(map(_render_entry, entries)) + r" \\"


def _render_entry(entry: str) -> str:
    text = escape_latex(entry)
    if match := _SPREAD.fullmatch(entry):  # in small type, a wide table needs less scaling
        text = rf"{escape_latex(match[1])}\,{{\scriptsize {escape_latex(match[2].replace('± ', '±'))}}}"
    return rf"\textbf{{\boldmath {text}}}" if isinstance(entry, Bold) else text


def escape_latex(text: str) -> str:
    # A NUL between two marks keeps them from forming a ligature, such as a dash from "--".
    separated = re.sub(r"([-,'])(?=\1)", "\\1\0", text)
    return "".join("{}" if character == "\0" else _escape_character(character) for character in separated)


def _escape_character(character: str) -> str:
    if character in _SYMBOLS:
        return _SYMBOLS[character]
    if character in _NOT_IN_OT1:
        return rf"{{\fontencoding{{T1}}\selectfont {character}}}"
    if " " <= character <= "~" or ("¡" <= character <= "ž" and character not in _NOT_IN_T1):
        return character
    greek = _GREEK.fullmatch(unicodedata.name(character, ""))
    if greek and (greek[1] == "SMALL" or character in _GREEK_CAPITALS) and "Α" <= character <= "ω":
        name = greek[2].replace("LAMDA", "LAMBDA")
        return f"$\\{name.lower() if greek[1] == 'SMALL' else name.title()}$"
    return " " if character.isspace() else f"{{[}}U+{ord(character):04X}]"  # pdflatex has no glyph for it
