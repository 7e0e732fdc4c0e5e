import ast
from pathlib import Path
from statistics import median

from aclnn_cts.oracles import operators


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


def test_the_median_operator_takes_at_most_twelve_lines():
    by_file = {path: lines_of_operators(path) for path in Path(operators.__file__).parent.rglob("*.py")}
    everyone = [count for counts in by_file.values() for count in counts]
    others = [count for path, counts in by_file.items() if path.parent.name != "pointwise" for count in counts]
    print(
        f"median lines: {median(everyone):.1f} of {len(everyone)}; {median(others):.1f} of {len(others)} not pointwise"
    )
    assert len(others) > 50
    assert max(median(everyone), median(others)) <= 12
