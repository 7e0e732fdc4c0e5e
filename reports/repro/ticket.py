"""Ticket text for the vendor, as Markdown in English or Chinese."""

import re
from collections.abc import Iterable

from aclnn_cts.cases.model.case import Arg, Case, Tensor
from aclnn_cts.cases.model.ids import arg_text
from aclnn_cts.cases.model.sampling import PERIOD, SAMPLED
from aclnn_cts.oracles.judging.result import Detail, Result
from aclnn_cts.reports.run.command_line import rerun_command
from aclnn_cts.reports.run.records import Item, Manifest
from aclnn_cts.reports.text import Words, printable

LANGUAGES = Words._fields
_MOST_SHOWN = 16
_SYMPTOMS = {
    "wrong-status": Words("returns another status than documented", "返回码与文档不符"),
    "rejected": Words("refuses a documented call", "拒绝了文档支持的调用"),
    "accepted": Words("accepts a call that the documents forbid", "接受了文档禁止的调用"),
    "stray-write": Words("writes outside its output", "写入了输出以外的内存"),
    "no-executor": Words("returns 0 without setting the executor", "返回 0 但未设置执行器"),
    "nondeterministic": Words("gives different results for the same call", "相同调用的结果不一致"),
    "inaccurate": Words("misses the accuracy standard", "精度不达标"),
    "gross-error": Words("gives small results of the wrong size or sign", "小数值结果的量级或符号错误"),
    "digits-lost": Words("loses all digits of small results", "小数值结果丢失全部有效位"),
    "crash": Words("crashes", "发生崩溃"),
    "timeout": Words("does not finish", "执行超时"),
    "missing": Words("is not exported by any library", "未被任何库导出"),
    "flaky": Words("fails now and then", "偶现失败"),
}
_WRONG_VALUES = Words("gives wrong values", "计算结果错误")
_AS_DOCUMENTED = Words("showed no failure", "未发现问题")
_NOT_HARDWARE = Words(
    "This result is not from an NPU, and is no evidence about hardware.", "此结果并非来自 NPU，不能作为硬件行为的证据。"
)
_STEPS = Words(
    "Build and run the attached `repro.cpp` as its first lines say; it fails, or crashes, while the fault is there. "
    "`call.jsonl` holds the same call. The original case runs with:",
    "按附件 `repro.cpp` 开头的说明编译并运行；问题存在时程序以非零状态退出或崩溃。"
    "`call.jsonl` 是同一调用。原始用例的运行命令：",
)
_THROUGH_TORCH = Words(
    "The attached `repro.py` makes the call through torch_npu. `repro.cpp` calls aclnn directly: if it passes, "
    "the fault may be torch_npu's. The original case runs with:",
    "附件 `repro.py` 通过 torch_npu 执行该调用。`repro.cpp` 直接调用 aclnn：若它通过，问题可能在 torch_npu。"
    "原始用例的运行命令：",
)
_STEPS_IF_SAMPLED = Words(
    f"The tensors are too large for a C++ program's literals. Their data repeats every {PERIOD} rows. "
    "`call.jsonl` holds the call. The case runs with:",
    f"张量过大，无法写入 C++ 程序；其数据每 {PERIOD} 行重复一次。`call.jsonl` 是该调用。用例的运行命令：",
)


def _block(lines: Iterable[str]) -> str:
    """A fence longer than any inside it, so that the text stays text."""
    text = printable("\n".join(line for line in lines if line))
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}text\n{text}\n{fence}"


def _described(arg: Arg) -> str:
    if isinstance(arg, Tensor):
        text = f"{arg.dtype} {arg.format} shape={list(arg.shape)} strides={list(arg.view_strides)} offset={arg.offset}"
        return text + (f" values={list(arg.values)}" if arg.values and arg.size <= _MOST_SHOWN else "")
    if isinstance(arg, tuple):
        shown = f"[{'; '.join(map(_described, arg[:_MOST_SHOWN]))}]"
        return shown + (f" and {len(arg) - _MOST_SHOWN} more" if len(arg) > _MOST_SHOWN else "")
    return arg if isinstance(arg, str) else arg_text(arg)


def _arguments(case: Case) -> list[str]:
    return [case.api, *(f"  {name}: {_described(arg)}" for name, arg in case.args.items())]


def ticket(
    manifest: Manifest, item: Item, original_id: str, case: Case, result: Result, language: str, script: bool = False
) -> str:
    def say(words: Words) -> str:
        return str(getattr(words, language))

    environment, detail = manifest.environments[item.backend], result.detail or Detail()
    symptom = (
        _SYMPTOMS.get(result.kind)
        or _SYMPTOMS.get(result.outcome)
        or (_WRONG_VALUES if result.kind else _AS_DOCUMENTED)
    )
    facts = {"backend": item.backend, "version": environment.version, "product": item.product, **environment.facts}
    status = say(Words("status", "返回码"))
    wrong = (
        f"{m.output}{list(m.index)} = {m.actual} ({m.actual_bits}), "
        f"{say(Words('expected', '期望'))} {m.expected} ({m.expected_bits}), {say(Words('inputs', '输入'))} {m.inputs}"
        for m in detail.mismatches
    )
    seen = [f"{status}: {result.status}" * (result.status is not None), detail.message, detail.rerun, *wrong]
    steps = _STEPS_IF_SAMPLED if case.recipe == SAMPLED else _THROUGH_TORCH if script else _STEPS
    sections = {
        Words("Environment", "环境信息"): _block(
            f"{key}: {value}" for key, value in (facts | manifest.host).items() if key != "name"
        ),
        Words("Call", "调用参数"): _block(_arguments(case)),
        Words("Expected", "预期结果"): _block(
            [f"{status}: {result.expected_status}" * (result.expected_status is not None), result.why]
        ),
        Words("Actual", "实际结果"): _block([*seen, detail.error_text]),
        Words(
            "Steps to reproduce", "复现步骤"
        ): f"{say(steps)}\n\n{_block([rerun_command(manifest.plan, item, original_id)])}",
    }
    parts = [f"# [{item.product}] {case.api} {say(symptom)}", *[say(_NOT_HARDWARE)] * (not environment.hardware)]
    return "\n\n".join([*parts, *(f"## {say(title)}\n\n{body}" for title, body in sections.items())]) + "\n"
