"""The three things that the documents can say of a call."""

from typing import Literal, TypeAlias

Form: TypeAlias = Literal["success", "error", "unspecified"]
