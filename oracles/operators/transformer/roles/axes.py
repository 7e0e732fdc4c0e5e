"""The shapes of a page's table, written as it writes them."""

from typing import Any

from aclnn_cts.cases.families.described import need, stated
from aclnn_cts.cases.model.case import Shape
from aclnn_cts.oracles.operators.quantised_products.parts.forms import Call


class Axes(dict[str, str]):
    """By role, the names or numbers of its axes, as in "T 1 D". A first name with a star stands for several."""

    def read(self, c: Call, **known: Any) -> Call:
        """The extents by name. Null pointers are passed over, and empty tensors leave the call open."""
        for role, axes in self.items():
            if (tensor := getattr(c, role)) is None:
                continue
            names, extents = axes.split(), [*tensor.shape]
            if axes.startswith("*"):
                several = max(len(extents) - len(names) + 1, 1)
                extents[:several] = [tuple(extents[:several])]
            need(len(names) == len(extents), f"{role} does not have the axes {axes}")
            for name, extent in zip(names, extents, strict=True):
                due = int(name) if name.isdigit() else known.setdefault(name.lstrip("*"), extent)
                need(extent == due, f"{role} does not fit the other tensors on the axis {name}")
            stated(tensor.size)
        return Call(**known)

    def shape(self, role: str, extents: Call) -> Shape:
        def own(name: str) -> Shape:
            extent: Any = int(name) if name.isdigit() else getattr(extents, name.lstrip("*"))
            return tuple(extent) if name.startswith("*") else (extent,)

        return tuple(extent for name in self[role].split() for extent in own(name))

    def shapes(self, roles: str, **extents: Any) -> dict[str, Any]:
        return {role: self.shape(role, Call(**extents)) for role in roles.split()}
