"""A tree in Graphviz's DOT language."""

import html
import os
from collections import defaultdict
from pathlib import Path
from typing import Any

from fastml._core.inputs.arrays import Data
from fastml._core.rules import BOOLEAN, NONE, Rule, check_parameters, instance
from fastml.tree._captions import BOX_RULES, TRUNCATED_COLOUR, Boxes, NamedTree

_RULES = {
    **BOX_RULES,
    "out_file": NONE
    | instance("a path", str, os.PathLike)
    | Rule("an open file", lambda value: hasattr(value, "write")),
    "fontname": instance("a string", str),
    **dict.fromkeys(("leaves_parallel", "rotate", "special_characters"), BOOLEAN),
}


def export_graphviz(
    decision_tree: Any,
    out_file: Any = None,
    *,
    max_depth: int | None = None,
    feature_names: Data = None,
    class_names: Data = None,
    label: str = "all",
    filled: bool = False,
    leaves_parallel: bool = False,
    impurity: bool = True,
    node_ids: bool = False,
    proportion: bool = False,
    rotate: bool = False,
    rounded: bool = False,
    special_characters: bool = False,
    precision: int | None = 3,
    fontname: str = "helvetica",
    fill_colors: Data = None,
    show_missing: bool = False,
) -> str | None:
    """Describe a tree in DOT, which ``dot -Tsvg tree.dot -o tree.svg`` draws.

    Parameters
    ----------
    decision_tree : estimator
        A fitted tree, of fastml's or scikit-learn's.
    out_file : path or open text file, optional
        Where to write. By default the text is returned.
    max_depth, feature_names, class_names, label, filled, impurity, node_ids
        As for `plot_tree`.
    proportion, rounded, precision, fill_colors, show_missing
        As for `plot_tree`.
    leaves_parallel : bool, default=False
        Whether all leaves are drawn on the last level.
    rotate : bool, default=False
        Whether the tree runs from left to right.
    special_characters : bool, default=False
        Whether labels are written as HTML, with a true "less than or equal to" sign.
    fontname : str, default="helvetica"

    Returns
    -------
    str or None
        None if there is an `out_file`.

    Examples
    --------
    >>> from fastml.tree import DecisionTreeClassifier, export_graphviz
    >>> model = DecisionTreeClassifier().fit([[1], [2], [5]], [0, 0, 1])
    >>> export_graphviz(model, label="none", impurity=False).splitlines()[3]
    '0 [label="x[0] <= 3.5\\\\n3\\\\n[2, 1]"] ;'
    """
    check_parameters("export_graphviz", locals(), _RULES)
    named = NamedTree(decision_tree, feature_names, class_names, "x[{}]")
    at_most = "≤" if special_characters else "<="
    boxes = Boxes(
        named, label, impurity, node_ids, proportion, precision, show_missing, fill_colors, at_most
    )
    styles = ", ".join(["filled"] * int(filled) + ["rounded"] * int(rounded))
    style = f'style="{styles}", color="black", ' if styles else ""
    font = f"fontname={_quoted([fontname])}"
    statements = [f"node [shape=box, {style}{font}]"]
    if leaves_parallel:
        statements.append("graph [ranksep=equally, splines=polyline]")
    statements.append(f"edge [{font}]")
    if rotate:
        statements.append("rankdir=LR")

    ranks = defaultdict(list)
    for node, parent, depth in named.descend(max_depth):
        if max_depth is not None and depth > max_depth:
            text, colour, depth = '"(...)"', TRUNCATED_COLOUR, -1
        else:
            text = (_marked_up if special_characters else _quoted)(boxes.lines(node))
            colour = boxes.colour(node) if filled else ""
        ranks[depth if named.left[node] >= 0 else -1].append(str(node))
        fill = f', fillcolor="{colour}"' if filled else ""
        statements.append(f"{node} [label={text}{fill}]")
        if parent == 0:
            answer = bool(named.left[0] == node)
            angle = 45 if answer != rotate else -45
            statements.append(
                f'0 -> {node} [labeldistance=2.5, labelangle={angle}, headlabel="{answer}"]'
            )
        elif parent > 0:
            statements.append(f"{parent} -> {node}")
    if leaves_parallel:
        order = sorted(ranks, key=lambda depth: (depth < 0, depth))
        statements += [f"{{rank=same ; {'; '.join(ranks[depth])}}}" for depth in order]

    dot = "digraph Tree {\n" + "".join(f"{statement} ;\n" for statement in statements) + "}"
    if out_file is None:
        return dot
    if hasattr(out_file, "write"):
        out_file.write(dot)
    else:
        Path(out_file).write_text(dot, encoding="utf-8")
    return None


def _quoted(lines: list[str]) -> str:
    """Graphviz reads entities, as well as backslashes, in a quoted string."""
    escapes = str.maketrans({"\\": "\\\\", '"': '\\"', "&": "&amp;"})
    return '"' + "\\n".join(line.translate(escapes) for line in lines) + '"'


def _marked_up(lines: list[str]) -> str:
    escapes = str.maketrans({"\\": "\\\\", "≤": "&le;"})
    return "<" + "<br/>".join(html.escape(line).translate(escapes) for line in lines) + ">"
