"""A call's arguments by role, since every version has the parameters in an order and a spelling of its own."""

import re
from functools import cache
from types import SimpleNamespace
from typing import Any

UNBOUNDED, ENDLESS = 2**31 - 1, 2**63 - 1  # for preTokens and nextTokens, as one page or another has it

_SPELLINGS = {
    "key": "key_in",
    "key_rope": "key_in_rope",
    "bias": "pse_shift real_shift",
    "mask": "atten_mask attention_mask",
    "table": "block_table blocktable",
    "sink": "learnable_sink sink_in sinks",
    "indices": "sparse_indices spare_indices topk_indices",
    "weights": "weight",
    "query_lengths": "actual_seq_lengths actual_seq_qlen actual_seq_lengths_query actual_qseq_len",
    "key_lengths": "actual_seq_lengths_kv actual_seq_lengthskv actual_seq_kv_len actual_seq_lengths_key "
    "actual_kv_seq_len actual_cmp_seq_kv_len actual_cmp_kv_seq_len",
    "scale": "scale_value",
    "heads": "num_heads head_num",
    "key_heads": "num_key_value_heads",
    "layout": "input_layout layout_query q_input_layout",
    "key_layout": "layout_kv layout_key kv_input_layout",
    "block_size": "page_block_size",
    "span": "sparse_block_size selected_block_size select_block_size",  # how many keys one index selects
    "count": "sparse_count selected_block_count select_block_count",
    "wants_lse": "softmax_lse_flag return_softmax_lse",
    "statistics_layout": "softmax_out_layout softmax_in_layout",
    "out": "attention_out attention_out_out attention_in output",
    "lse": "softmax_lse",
    "peak": "softmax_max softmax_max_out",
    "total": "softmax_sum softmax_sum_out",
    "dy": "dout d_out attention_out_grad",
    "d_query": "dq dq_out d_query_out",
    "d_key": "dk dk_out d_key_out",
    "d_value": "dv dv_out d_value_out",
    "d_query_rope": "dq_rope_out d_query_rope_out",
    "d_key_rope": "dk_rope_out d_key_rope_out",
    "d_sink": "dsink_out",
}
_ROLES = {spelling: role for role, spellings in _SPELLINGS.items() for spelling in spellings.split()}


@cache
def role_of(parameter: str) -> str:
    """Unless it has another, its name in snake case."""
    name = re.sub(r"(?<=[a-z\d])(?=[A-Z])", "_", parameter.replace("Optional", "")).lower()
    return _ROLES.get(name, name)


class Call(SimpleNamespace):
    """Holds either the tensors as the case describes them, or their values. A role that it lacks is None."""

    def __getattr__(self, role: str) -> Any:
        if role.startswith("__"):
            raise AttributeError(role)

    def but(self, **others: Any) -> "Call":
        return Call(**vars(self) | others)

    def has(self, role: str) -> bool:
        """Whether the entry point has such a parameter."""
        return role in self.names

    def gives(self, roles: str) -> bool:
        """Whether any of these is not a null pointer."""
        return any(getattr(self, role) is not None for role in roles.split())

    def judged_outputs(self) -> list[str]:
        """Of a forward pass. `idle` names statistics that it always takes, though they need not hold anything."""
        wanted = not self.idle if self.wants_lse is None else self.wants_lse
        return [role for role in ("out", *("lse", "peak", "total") * bool(wanted)) if role in self.outputs]

    def in_order(self, answers: dict[str, Any]) -> Any:
        """One for each output, as a reference or a second opinion returns them."""
        ordered = tuple(answers.get(role) for role in self.outputs)
        return ordered if len(ordered) > 1 else ordered[0]


def members(arg: Any) -> list[Any]:
    """Keys and values come as one tensor or as a list."""
    return list(arg) if isinstance(arg, list | tuple) else [arg]
