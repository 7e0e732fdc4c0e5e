"""One spelling for everything that the pages say in several ways.

A parameter, a dtype or a product becomes one private-use character, and a list of them a run of such characters.
Synonyms then collapse into a small Chinese vocabulary, so that each wording needs one pattern.
"""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from functools import lru_cache

from aclnn_cts.cases.model.dtypes import NAMED_DTYPES, canonical_dtype
from aclnn_cts.cases.model.products import PRODUCTS
from aclnn_cts.cases.reader import english

DTYPE_ORDER = NAMED_DTYPES
_FIRST_PARAM, _FIRST_DTYPE, _FIRST_PRODUCT = 0xE000, 0xE200, 0xE300
MAX_LINE = 4000
MAX_PARAMS = _FIRST_DTYPE - _FIRST_PARAM
PARAM, DTYPE, PRODUCT = "[\ue000-\ue1ff]", "[\ue200-\ue2ff]", "[\ue300-\ue3ff]"
ASPECT = "(?:类型|形状|格式|维度)"

_LINE = r"\s*(?:训练|推理|training|inference)\s*(?:系列|series)?\s*(?:产品|products?)"
# In this order: "Atlas 200I/500 A2" contains "A2", and the oldest names are contained in all the others.
PRODUCT_SPELLINGS = {
    "310b": rf"Atlas\s*200I/500\s*A2{_LINE}|昇腾310B\s*AI处理器",
    "a3": rf"(?:Atlas?\s*)?(?:800I\s*)?A3{_LINE}|昇腾910_93\s*AI处理器",
    "a2": rf"(?:Atlas?\s*)?(?:800I\s*)?A2{_LINE}|A200I\s*A2\s*Box\s*(?:异构组件|heterogeneous \w+)"
    r"|昇腾910B\s*AI处理器|Ascend910B\b|Atlas\s*800I\s*A2",
    "950": r"(?:Ascend|Atlas|昇腾)\s*(?:950\s*(?:PR|DT)?|910_95|910PR)(?:\s*(?:AI\s*处理器|AI processors?|系列产品))?",
    "310p": r"Atlas\s*(?:310P\s*)?(?:推理系列产品|inference (?:series )?products?)|昇腾310P\s*AI处理器",
    "910": r"Atlas\s*(?:训练系列产品|training (?:series )?products?)|昇腾910\s*AI处理器",
    "other": r"Kirin\s*\w+\s*(?:处理器系列产品|processor series products?)",
}
_PRODUCT_KEYS = (*PRODUCTS, "other")
_PRODUCT_NAME = re.compile("|".join(f"({spelling})" for spelling in PRODUCT_SPELLINGS.values()), re.I)
DTYPE_SLIPS = {"FLOAT8_E4M3": "FLOAT8_E4M3FN", "FLOAT_E5M2": "FLOAT8_E5M2", "FLOAT_E4M3FN": "FLOAT8_E4M3FN"}
_NOT_DTYPES = re.compile(r"[CSUF]\d+|LONG|HALF")

_JOINT = "(?:[、/与或]|,[与或]?)"
SYNONYMS = (
    (r"[\s“”\"'$`\\]|的|undefined|term>", ""),
    (r"\.$", ""),
    (r"或者", "或"),
    (r"以及|和|及(?!以)|跟|与与", "与"),
    (r"并且|而且", "且"),
    (r"之后|以后", "后"),
    (r"之内", "内"),
    (r"无法|不能够?|不可以", "不可"),
    (r"(?<![功性可])能够?|可以", "可"),
    (r"只", "仅"),
    (r"需要|必须|要求(?=[与为是大小]|$)(?<!满足要求)(?<!符合要求)|应该|应当|(?<!无)需|保持|(?<=类型)要|相互|自身", ""),
    (r"datatype|dtype|(?<![a-z])type|数据类型", "类型"),
    (r"(?:数据)?(?:s?hape|形状)(?:大小)?", "形状"),
    (r"(?:数据)?格式|format", "格式"),
    (r"(?:数据|形状)?(?:维度数量?|维数|维度)(?:大小|范围)?", "维度"),
    (r"broadcast", "广播"),
    (r"张量", "tensor"),
    (r"nullptr", "空指针"),
    (r"互相?推导", "互推导"),
    (r"转化|cast|转(?=[为成])", "转换"),
    (r"转换[为成到至]", "转换为"),
    (r"相同|一样|相等|(?<=不)同(?!时.[^。]|为)", "一致"),
    (r"符合|构成满足|构成", "满足"),
    (r"超过了?|高于|>(?!=)", "大于"),
    (r"<=|≤|小于等于|小于或等于", "不大于"),
    (r">=|≥|大于等于|大于或等于", "不小于"),
    (r"<", "小于"),
    (r"取值|数值", "值"),
    (r"(?<=不)为|(?<![转换视认作])为", "是"),
    (r"(不(?:是|等于)\d+)或不(?:是|等于)(?=\d)", r"\1或"),  # taken at its word, it would always hold
    (r"一维", "1维"),
    (r"[两二]维", "2维"),
    (r"形状维度", "维度"),
    (r"数据不类型支持", "类型不支持"),
    (r"整数类型", "整型"),
    (r"支持范围内?", "支持范围"),
    (rf"(?:传入|指定|可选|必选|计算)*(?:输入|输出|[入出]参|参数|传入|指定)+(?={PARAM})", ""),
    (rf"(?<={PARAM})(?:参数|\((?:非空时|若存在|不是空时)\))", ""),
    (rf"(?:传入)?输入参数\(({PARAM}),({PARAM})\)", r"\1\2"),
    (rf"(?<={PARAM})列表(?:中tensor)?(?=[与或]{PARAM})", ""),
    (rf"(?<={PARAM})[、/与或]+(?={PARAM})", ""),
    (rf"(?<={DTYPE})(?:类型)?{_JOINT}+(?={DTYPE})", ""),
    (rf"(?<={PRODUCT}){_JOINT}*(?={PRODUCT})", ""),
    # Sentences whose commas, or whose first words, would be taken for a condition or for the end of a clause.
    (rf"(?<=[与是]{PARAM}),(?={PARAM}(?:一致|满足广播|可转换))", ""),
    (rf"其他类型\(({DTYPE}+)\)通过自动转换.力支持", r"也支持\1"),
    (r"仅值是([\d.]+)时,支持本产品", r"本产品仅支持值\1"),
    (r"可配置是([a-z]+(?:或[a-z]+)+),其中[^。]*", r"选项\1"),
)
# Applied to one clause, after the asides in brackets have been taken out.
PHRASES = (
    (rf"^(?:且|其中?|则|那么?|但|输入(?={ASPECT}))+|时$|(?<=.)互转换关系$(?<!满足互转换关系)", ""),
    (rf"({ASPECT})[、/与或](?={ASPECT})", r"\1"),
    (r"(?:类型)?(?:tensorscalar)?(?:类型)?互?推导(?:规则|关系)(?:\.md\)*)?", "推导"),
    (r"(?:类型)?互?转换(?:规则|关系)", "转换"),
    (r"广播(?:推导)?(?:规则|关系|原则)?", "广播"),
    (r"(?:可?满足可?|支持|可做|可进行|可)(?:类型)?(推导|广播)(?:出类型)?(?![后出结为是到至成])", r"满足\1"),
    (r"(?:类型)?(推导|广播)失败", r"不满足\1"),
    (r"(?:形状)?(?:在|做|进行|经过?|满足)?广播(?:后|结果)(?:得到)?(?:tensor)?(?:形状)?|进行广播形状", "广播结果"),
    (rf"(?<={PARAM})类型与(?={PARAM}+类型互?推导[后出])", ""),
    (r"(?:类型)?(?:互?推导(?:出来?|后)(?:类型)?|推导类型|进行类型转换后类型)", "推导结果"),
    (rf"({PARAM}+)({ASPECT}+)与({PARAM}+){ASPECT}*(?=不?(?:一致|满足))", r"\1\3\2"),
)


def _compiled(table: Sequence[tuple[str, str]]) -> list[tuple[re.Pattern[str], str]]:
    return [(re.compile(pattern), replacement) for pattern, replacement in table]


_SYNONYMS, _PHRASES = _compiled(SYNONYMS), _compiled(PHRASES)


def _product_token(match: re.Match[str]) -> str:
    key = list(PRODUCT_SPELLINGS)[(match.lastindex or 1) - 1]
    return chr(_FIRST_PRODUCT + _PRODUCT_KEYS.index(key))


@lru_cache(maxsize=4096)
def _dtype_token(word: str) -> str | None:
    word = word.upper()
    name = None if _NOT_DTYPES.fullmatch(word) else DTYPE_SLIPS.get(word) or canonical_dtype(word.removesuffix("_T"))
    return chr(_FIRST_DTYPE + DTYPE_ORDER.index(name)) if name else None


@lru_cache(maxsize=1 << 14)
def _collapse(text: str) -> str:
    for pattern, replacement in _SYNONYMS:
        text = pattern.sub(replacement, text)
    return text


@lru_cache(maxsize=1 << 14)
def phrase(clause: str) -> str:
    for pattern, replacement in _PHRASES:
        clause = pattern.sub(replacement, clause)
    return clause


def dtypes_in(text: str) -> tuple[str, ...]:
    found = {ord(token) - _FIRST_DTYPE for token in re.findall(DTYPE, text)}
    return tuple(DTYPE_ORDER[index] for index in sorted(found))


def products_in(text: str) -> frozenset[str]:
    return frozenset(_PRODUCT_KEYS[ord(token) - _FIRST_PRODUCT] for token in re.findall(PRODUCT, text))


class Lexicon:
    """The words of one entry point. `aliases` has the other names by which its page calls a parameter."""

    def __init__(self, names: Sequence[str] = (), aliases: Mapping[str, str] | None = None) -> None:
        self.names = tuple(names)
        self._aliases = {alias.lower(): name for alias, name in (aliases or {}).items() if name in names}
        self._by_case = {name.lower(): name for name in names if len(name) > 1}

    def token(self, name: str) -> str:
        return chr(_FIRST_PARAM + self.names.index(name))

    def _word(self, match: re.Match[str]) -> str:
        word, lower = match[0], match[0].lower()
        if lower in ("shape", "dtype") and match.string[: match.start()].endswith("的"):
            return word
        if name := (word if word in self.names else self._by_case.get(lower)):
            return self.token(name)
        if name := self._aliases.get(lower):
            return self.token(name)
        return _dtype_token(word) or word

    def encode(self, text: str) -> str:
        if len(text) > MAX_LINE:
            return "类型" + "?" * MAX_LINE  # matches no wording, and so is reported
        text = unicodedata.normalize("NFKC", re.sub("[\ue000-\ue3ff]", "", text))
        text = english.translate(_PRODUCT_NAME.sub(_product_token, text))
        text = re.sub(r"[A-Za-z_]\w*", self._word, text.replace("broadcast", " broadcast"), flags=re.A)
        return _collapse(text.lower())

    def names_in(self, text: str) -> tuple[str, ...]:
        return tuple(dict.fromkeys(self.names[ord(token) - _FIRST_PARAM] for token in re.findall(PARAM, text)))
