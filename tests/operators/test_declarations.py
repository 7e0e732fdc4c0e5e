import ast
import re
from pathlib import Path
from statistics import median

from aclnn_cts.oracles import operators

SHORT_FORMULAS = re.compile(
    r"(pointwise/\w+|layers/\w+|lists|along_axes/(normalise|order|sums)"
    r"|moving/(create|interleave|pad|places|rearrange|select))\.py"
)


def lines_of_operators(path):
    """Each declaration, with the functions of its module that it names, directly or not, shared among their users."""
    module = ast.parse(path.read_text()).body
    functions = {node.name: node for node in module if isinstance(node, ast.FunctionDef)}
    tables = (
        node.value for node in module if isinstance(node, ast.Assign) and ast.unparse(node).startswith("OPERATORS")
    )
    declarations = [each for found in tables for each in getattr(found, "elts", ())]

    def reached(node, seen):
        for name in {each.id for each in ast.walk(node) if isinstance(each, ast.Name)} & functions.keys() - seen:
            seen.add(name)
            reached(functions[name], seen)
        return seen

    def lines(node):
        return node.end_lineno - node.lineno + 1

    used = [reached(each, set()) for each in declarations]
    shares = {name: lines(functions[name]) / sum(name in names for names in used) for name in set().union(*used)}
    return [lines(each) + sum(map(shares.get, names)) for each, names in zip(declarations, used, strict=True)]


def test_the_median_operator_with_a_short_formula_takes_at_most_twelve_lines():
    """The others have modes, masks and several outputs, and their length is that of their pages' formulas."""
    root = Path(operators.__file__).parent
    by_file = {path.relative_to(root).as_posix(): lines_of_operators(path) for path in root.rglob("*.py")}
    short = {name: counts for name, counts in by_file.items() if SHORT_FORMULAS.fullmatch(name)}
    everyone = [count for counts in short.values() for count in counts]
    others = [count for name, counts in short.items() if not name.startswith("pointwise/") for count in counts]
    rest = [count for name, counts in by_file.items() if name not in short for count in counts]
    for label, counts in {"short formulas": everyone, "of those, not pointwise": others, "the rest": rest}.items():
        print(f"{label}: a median of {median(counts):.1f} lines, of {len(counts)}")
    assert len(others) > 50
    assert max(median(everyone), median(others)) <= 12
