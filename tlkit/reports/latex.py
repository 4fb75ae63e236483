"""Tables as LaTeX, for a document that loads booktabs."""

from tlkit.errors import printable
from tlkit.reports.tables import Rows

_ESCAPES = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "[": "{[}", "]": "{]}", "*": "{*}"}
)


def _escaped(text: str) -> str:
    return printable(" ".join(text.split())).translate(_ESCAPES)


def latex_table(rows: Rows, caption: str) -> str:
    header, *body = (" & ".join(map(_escaped, row)) + r" \\" for row in rows)
    tabular = [rf"\begin{{tabular}}{{l{'r' * (len(rows[0]) - 1)}}}", r"\toprule", header, r"\midrule", *body]
    lines = [r"\begin{table}", r"\centering", *tabular, r"\bottomrule", r"\end{tabular}"]
    return "\n".join([*lines, rf"\caption{{{_escaped(caption)}}}", r"\end{table}", ""])
