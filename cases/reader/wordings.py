"""What each wording means. A clause counts only if a pattern matches the whole of it.

Patterns are written in the words of `vocabulary.py`. An error row says what is wrong and a requirement what is right,
so one pattern serves both: `<not>` is the negation of an error row, `<never>` that of a requirement.
`<a>` and `<b>` are parameters, `<t>` and `<u>` dtypes, `<n>` numbers and `<of>` some of dtype, shape, format and rank.
"""

import re
from functools import lru_cache
from typing import Literal, NamedTuple, TypeAlias

from aclnn_cts.cases.reader.vocabulary import ASPECT, DTYPE, PARAM, PRODUCT, Lexicon, dtypes_in

Mood: TypeAlias = Literal["error", "requirement"]
Wordings: TypeAlias = tuple[tuple[str, str], ...]

_ANY_TENSOR = f"(?:传入|计算|必选|输入|输出|[入出]参|参数|tensor|[与或/、]|{PARAM})+"
_FORMAT = r"(?:acl_格式_|格式_)?(?:nd|nz|fractal_\w+|n[cdhwl][cdhwl01_4]*|hwcn)"
_REQUIRED = "(?:如果)?传入(?:参数是)?(?:必选|非可选)输入(?:[,、或]|必选|输出|属性)*且?"
_COUNT = "(?:size|(?:数组)?长度|数组大小|(?:中?元素)?(?:个数|数量))(?:大小)?"
_SOME = "<a>(?:某个)?元素值<only-error>{0}|<a>值?中?(?:值中)?(?:存在值?|含有)<only-error>{0}(?:值|元素)?"
_LAST = "(?:形状)?(?:最后1维度?|最后一个维度|最后一轴|尾轴)(?:大小|值)?"
_RANK_OF = rf"(?:维度|\.(?:dim|{PARAM})(?:\(\))?)"
_AXES = rf"\[-<b>{_RANK_OF},(?P=b){_RANK_OF}(?:-1\]|\))"
_LISTED = "(?:支持|指定值|有效值|值|可选)范围内?"
_FORMATS = f"(?P<formats>{_FORMAT}(?:[、,/与或]{_FORMAT})*)"

# Conditions that break a call.
FAULTS: Wordings = (
    ("null", "<a>(?:其中一个|中|指针)?(?:是|存在|有)?<only-error>空指针"),
    ("null-any", f"{_ANY_TENSOR}(?:中存在|是)<only-error>空指针"),
    ("null-any", "(?:如果)?(?:传入参数是必选输入[,、]输出或必选属性,且|必选参数传入)是<only-error>空指针"),
    ("null", "<a>中?(?:任何一个|任一)是<only-error>空指针"),
    ("null-any", f"(?:{_REQUIRED}|传入指针类型入参)是<only-error>空指针"),
    ("null-all", "<a>(?:全|都|均|同时?)是<only-error>空指针"),
    ("unlisted", "<a><of>(?:<not>在(?:上述参数说明)?支持范围|<only-error>不支持)(?:\\(最大8维\\))?"),
    ("unlisted", "<a>(?:输入)?<of>在当前版本<only-error>不支持"),
    ("unlisted", "<a><not>在(?:输出)?支持<of>范围内"),
    ("unlisted", "<a><only-error>不(?:是支持|支持)<of>"),
    ("unlisted-any", f"{_ANY_TENSOR}<of><not>在支持范围"),
    ("unlisted-any", "(?:如果传入参数(?:类型)?是acltensor(?:或acltensorlist)?(?:且其|,))<of><only-error>不在支持范围"),
    (
        "promoted-unlisted",
        "<a?>推导结果<not>(?:在支持范围|属于支持类型|在支持类型范围内|在支持输入类型里|在如下范围内)",
    ),
    ("value-unlisted", "<a>值<only-error>(?:不在支持范围|不满足要求)"),
    ("value-unlisted", f"<a>(?:值(?:大小)?)?<only-error>(?:不在{_LISTED}|不满足(?:值范围|当前支持值))"),
    ("shape-unlisted", "<a>形状<only-error>不满足(?:约束|要求|对应关系|校验条件|限制要求)"),
    ("not-result-shape", "<a>形状<only-error>(?:与实际(?:输出形状)?不匹配|不满足(?:infer_?形状(?:结果)?|推导结果))"),
    ("not-result-shape", f"<a>形状<only-error>不等于由(?:{PARAM}|,)+推导得到形状"),
    ("not-result-shape", "通过公式推导结果<a>形状与实际(?P=a)形状<only-error>不一致"),
    ("mixed-dtypes", "<a>(?:该参数|列表)?[中内](?:所有)?(?:tensor)?(?:元素)?类型<not>一致"),
    ("smaller", "<a>形状size<never>小于<b>形状size"),
    ("differ", "<a><of><not>(?:完全)?一致"),
    ("differ", "<a>与<b><of><not>一致"),
    ("differ", "<a><of><not>(?:与<b>一致|(?:是|等于)<b>(?P=of))"),
    ("differ", "<a>与<b><not>一致<of>"),
    ("differ", r"\(?<a>\)?<of><only-error>不是完全一致形状"),
    ("shape-not", "<a>形状数组与<b>数组<only-error>不一致"),
    ("shape-ends-otherwise", "<a>形状(?:数组)?与<b>(?:数组)?右对齐时对应维度(?:形状)?<only-error>不一致"),
    ("batch-or-channels-differ", "<a>n/c轴维度<only-error>不一致"),
    ("inner-differ", f"<a>{_LAST}与<b>倒数第2维<only-error>不一致"),
    ("last-not", f"<a>{_LAST}<only-error>不(?:是|等于)<n>"),
    ("last-indivisible", f"<a>{_LAST}<only-error>(?:不可被<n>整除|不是偶数|是奇数)"),
    ("empty-item", "<a>在(?:c、(?:d、)?h、w维度上|除n维度外各维度)(?:size)?(?:大小)?<only-error>不大于0"),
    ("empty-item", "<a>(?:是空tensor且存在非第1维度值?是0|形状除第1维度以外不大于0)<only-error>"),
    ("count-not", f"<a>{_COUNT}<only-error>不(?:是|等于)<n>"),
    ("count-above", f"<a>{_COUNT}<only-error>大于<n>"),
    ("some-at-most", _SOME.format("(?:不大于|等于或小于)<n>")),
    ("some-below", _SOME.format("小于<n>")),
    ("unlike-input", "<a><of>与输入(?P=of)<not>一致"),
    ("not-promoted", "<b>类型与<a>(?:进行)?推导结果(?:结果)?<not>一致"),
    ("differ-unless", "<a>类型与<b>(?:类型)?<only-requirement>一致或是<t>(?:类型)?"),
    ("mismatch", "<a><of><only-error>不匹配"),
    ("unpromotable", "<a>(?:类型|数据)?<not>满足推导"),
    ("unpromotable", "类型<only-requirement>满足推导"),
    ("unconvertible", "<a>类型(?:<not>满足转换|<only-error>(?:不一致且)?不可转换)"),
    ("uncastable", "<a>(?:类型)?是?<not>可(?:转换为|推导[到是])<b>(?:类型)?"),
    ("uncastable", "<b>类型<not>是<a>(?:类型)?可转换(?:类型)?"),
    ("uncastable-to", "<a>(?:类型是?|支持)<not>可转换为<t>(?:类型)?"),
    ("uncastable-from", "<a>类型<not>是?<t>可转换类型"),
    ("promoted-uncastable", "<a?>推导结果<not>(?:可|支持)转换为(?:指定输出)?<b?>(?:类型)?"),
    ("promoted-uncastable", "<b?>(?:类型)?<not>是与?<a?>推导结果可转换类型(?:满足推导)?"),
    ("promoted-uncastable", "<b>类型<not>可由<a>推导结果转换而来"),
    ("promoted-misfit", "<a?>推导结果维度<not>可转换为<b>类型维度"),
    ("uncastable-to-promoted", "<b>(?:类型)?<not>可转换为<a>推导结果"),
    ("result-uncastable", "[a-z]*计算结果(?:类型)?<not>可转换为<b>(?:类型)?"),
    ("unbroadcastable", "<a>(?:形状|维度关系)?<not>满足广播(?:条件)?"),
    ("unbroadcastable", "<a>形状<not>可与?<b>(?:进行)?广播"),
    ("unbroadcastable-to", "<a>(?:形状)?<not>可广播[至到成为]<b>(?:形状)?"),
    ("unbroadcastable-to", "<a>形状<not>可向<b>广播"),
    ("not-broadcast-shape", "<a?>广播结果(?:<not>等于<b>(?:形状)?|与<b>(?:形状)?(?:<not>)?一致)"),
    ("not-broadcast-shape", "<b>形状(?:<not>是(?:输入参数)?<a?>广播结果)"),
    ("not-broadcast-shape", "<b>(?:形状)?与(?:输入参数)?<a?>广播结果<not>一致"),
    ("not-broadcast-shape", "(?:<b>、)?形状与<a>广播结果<only-error>不一致"),
    ("rank-above", "<a>(?:其中一个|非连续tensor)?(?:形状)?(?:维度|形状(?:dim)?)(?:最大)?<never>大于<n>(?:维度?|d)?"),
    ("rank-above", "<a>(?:维度|形状)<only-requirement>不支持<n>维以上"),
    ("rank-above", "<a>(?:列表)?中tensor(?:最大)?维度<never>大于<n>维?"),
    ("rank-above-in", "<a>形状<t><only-error>大于<n>维度?"),
    ("rank-above-any", f"{_ANY_TENSOR}维度<never>大于<n>维?"),
    ("rank-from", "<a>(?:维度|形状)<only-requirement>不支持<n>[维d]及以上"),
    ("rank-below", "<a>维度<never>小于<n>维?"),
    ("rank-below-that-of", "<a>维度<only-error>小于<b>维度"),
    ("rank-beyond", r"<a>维度<only-error>(?P<beyond>大于\d维?,?或小于\d|小于\d维?,?或大于\d)维?"),
    ("rank-above", "<a>(?:最大维度)?<only-error>大于<n>维|<a>最大维度<only-error>大于<n>"),
    ("rank-not", "<a>dim<only-error>不是<n>"),
    ("rank-unlisted", "<a>形状<only-error>超出最大维度限制"),
    ("rank-outside", "<a>(?:维度|形状)?(?:<not>(?:仅?支持|是|等于|在)?)<range>(?:维度?|d)(?:范围内)?"),
    ("rank-outside", "<a>维度(?:<not>(?:仅?支持|是|等于|在)?)<range>(?:范围内)?"),
    ("rank-not", "<a>(?:维度|形状)?<not>(?:仅?支持|是|等于)<n>(?:维度?|d)(?:tensor)?"),
    ("rank-not", "<a>维度<not>(?:仅?支持|是|等于)<n>"),
    ("one-axis-not-single", "<a>维度=1,但size<only-error>!=1"),
    ("not-single", "<a>(?:元素个数|size(?:大小)?)<not>(?:是|等于)1"),
    ("private-format", "<a?>(?:<only-error>使用了|格式是|<only-requirement>不支持)私有格式(?:\\(private格式\\))?"),
    ("input-strided", "<only-requirement>不支持输入是非连续"),
    ("one-empty", "<a><only-error>有且仅有一个是空tensor"),
    ("all-dtype", "<a>(?:类型)?(?:<never>|<only-requirement>不支持)同时是<t>(?:类型)?"),
    ("all-dtype", "<a>类型<only-requirement>不可与<b>类型同时是<t>"),
    ("dtype-not", "<a>(?:类型)?<only-error>不是<t>(?:类型)?"),
    ("kind-not", "<a>(?:类型)?<not>是<kind>"),
    ("value-outside", "<a>值?<not>(?:在|范围[是在]?)<range>(?:范围)?(?:内|之间)?"),
    ("value-outside", "<a>值范围<only-error>不在<range>内"),
    ("value-not", "<a>值<only-error>(?:非<n>三值之一|范围不是<n>)"),
    ("value-not", "<a>值?(?:<not>(?:是|在|等于|仅?支持)|<only-requirement>值)<n>(?:范围内)?"),
    ("value-no-option", "<a><only-requirement>选项(?P<options>[a-z或]+)"),
    ("scalar-not", "<only-requirement>本产品仅支持值<n>"),
    ("value-misfit", "<b>值(?:<not>在<a>推导结果值范围内|<only-error>在<a>推导结果值范围之外)"),
    ("value-below", "<a>(?:值(?:范围)?)?<never>小于<n>"),
    ("negative", "<a>值?(?:<never>是负数|<only-error>不是自然数)"),
    ("value-above", "<a>(?:值(?:范围)?)?<never>大于<n>"),
    ("value-at-most", "<a>(?:值(?:范围)?)?<not>大于<n>"),
    ("value-exceeds", "<a>值?<never>大于<b>值?"),
    ("value-is", "<a>值?<only-requirement>不可(?:是|等于)<n>"),
    ("axes-repeated", "<a>(?:数组)?(?:中|指定)(?:元素|值|轴)<never>重复"),
    ("axes-unsound", f"<a>值<only-error>不合法\\({PARAM}中数据指向同一个维度、{PARAM}超出<b>维度\\)"),
    ("axis-outside", "<a>数组中(?:维度|元素)<only-error>超出(?:输入tensor|<b>)维度"),
    ("axis-outside", "<a>指定维度<only-error>不在合法范围内"),
    ("axis-empty", "<b>中reduce维度size<only-error>是0|<a>指定轴<only-error>是空轴"),
    ("too-many", "(?:<a>(?:与出参y)?)?<only-requirement>支持(?:包含)?最大(?:tensor个数|长度)均?是<n>个?"),
    ("axis-outside", "<a>值?<only-error>(?:超出|不在)<b>(?:合理)?维度(?:范围)?内?"),
    (
        "axis-outside",
        f"<a>(?:值(?:范围)?)?(?:<not>[在是]|<only-error>超出)\\[-<b>\\.(?:dim|{PARAM})\\(\\),(?P=b)\\.(?:dim|{PARAM})\\(\\)(?:-1\\]|\\))(?:范围)?内?",
    ),
    ("axis-outside", f"<a>(?:值(?:范围)?|指定维度)?<only-error>不在(?:合法范围)?{_AXES}(?:范围)?(?:内|之间)?"),
    ("axis-outside", "<a>(?:值|指定轴)<only-error>(?:不在输入tensor|超出)<b>维度中?"),
)
# Conditions that need be no fault: before a comma they narrow what follows.
STATES: Wordings = (
    ("value-is", "<a>值?(?:是|等于|==?|值)<n>"),
    ("is-true", "<a>(?:是|==?)true"),
    ("member-is-true", r"<a>\[<n>\]是true"),
    ("rank-is", f"<a>{_RANK_OF}=<n>"),
    ("rank-above", rf"<a>\.(?:dim|{PARAM})\(\)大于<n>"),
    ("is-false", "<a>(?:是|==?)false"),
    ("dtype-is", "(?:针对)?<a>(?:类型)?是<t>(?:类型)?(?:其中一种)?(?:场景)?"),
    ("input-dtype-is", "(?:针对)?输入(?:类型)?是<t>(?:类型)?(?:场景)?"),
    ("output-dtype-is", "(?:针对)?输出(?:类型)?是<t>(?:类型)?(?:场景)?"),
    ("converts", "针对类型从<t>转换为<u>场景"),
    ("kind-is", "<a>(?:类型)?是(?:支持)?<kind>"),
    ("promoted-is", "<a?>推导结果是<t>"),
    ("promoted-kind-is", "<a?>推导结果是<kind>"),
    ("value-not", "针对<a>不是<n>场景"),
    ("given", "<a>(?:不是空(?:指针)?|非空|存在)"),
    ("is-empty", "<a>是空tensor"),
    ("not-empty", "<a>不是空tensor"),
    ("is-strided", "<a>是非连续(?:tensor)?"),
    ("is-contiguous", "<a>是连续(?:tensor)?"),
)
# What a parameter takes, and other things that are no condition.
PROPERTIES: Wordings = (
    ("dtypes-add", "<a?>(?:类型)?(?:额外|还|也)支持(?:类型)?:?<t>(?:类型)?"),
    ("dtypes-remove", "<a?>(?:类型)?[均都暂]?不支持(?:类型)?是?:?<t>(?:类型)?"),
    ("dtypes-remove", "<a?>类型不可是<t>"),
    ("dtypes-remove", "<a?><t>(?:类型)?(?:在该型号中?不支持|不在支持范围)"),
    ("dtypes-only-here", f"<a?><t>等?(?:类型)?仅(?:支持该产品|在该型号支持|在?(?P<products>{PRODUCT}+)支持)"),
    (
        "dtypes-set",
        "<a?>(?:类型:?|输入)?(?:当前|目前)?[均都]?(?:仅?支持(?:类型)?[是有]?|仅?可?是|输入)?:?<t>(?:[两三四]种)?(?:类型)?",
    ),
    ("dtypes-set", "(?:device|host)侧<t>(?:类?型)?(?:值|常量)?"),
    ("dtypes-set", "类型支持:<a>支持<t>"),
    ("dtypes-open", "<a?>(?:类型)?(?:支持)?<t>类型或转换支持<u>转换类型"),
    ("dtypes-promoted", f"(?:{PARAM}*与?{PARAM}*)推导结果(?:是|支持)<t>"),
    ("dtypes-footnote", "(?:上表)?类型列中角标<n>代表该系列不支持类型"),
    ("floating", "推导结果会转换为<t>"),
    ("nothing", "(?:会|再)?转换为<t>(?:类型)?(?:进行运算|进行计算|做计算|输出)|计算结果转换为<b>类型"),
    ("nothing", "输出<t>类型"),
    ("empty", "<a?>支持空tensor(?:传入|场景)?"),
    ("never-empty", "<a?>(?:不支持|不可是)空tensor(?:传入|场景)?"),
    ("strided", "<a?>支持非连续(?:tensor)?"),
    ("never-strided", "<a?>不支持非连续(?:tensor)?"),
    ("not-strided-in", "<a?><t>暂?不支持(?:非连续(?:tensor)?)"),
    ("formats", f"<a?>(?:格式)?(?:仅?支持|是){_FORMATS}(?:格式)?"),
    ("optional", "<a?>(?:是?可选(?:参数|输入|输出)?|(?:可|支持)(?:是|传入?|输入)?空指针)"),
    ("nothing", f"{PARAM}*(?:[-无]?|支持|支持所有类型|包括<t>|确定性(?:计算|说明)|类型|(?:device|host)侧[a-z]*)"),
)
PROPERTY_NAMES = frozenset(relation for relation, _ in PROPERTIES)
# Caveats, which are searched for in a whole sentence.
LIMITS: Wordings = (
    ("deterministic", "默认(?:[是为]|支持)?确定性"),
    ("not-deterministic", "默认[是为]?非确定性"),
    ("timeout-thin", "超时.*最后2轴(?:合轴|各轴相乘积)小于<n>,前面轴.*超大"),
    ("timeout-large", "输入形状大于<n>可能会导致算子执行超时"),
    ("accurate-within", "^<t>类型输入数据范围是<bounds>时满足精度"),
    ("accurate-within", "^当(?:输入|<a>类型)是<t>(?:类型)?时,(?:值不在|优先保障在范围)<bounds>.*精度"),
    ("accurate-within", "^(?:输入数据大于|仅可保证输入数据在)<bounds>范围.*精度"),
    ("accurate-within", "^输入值域在<bounds>范围满足功能精度"),
    ("accurate-from-zero", "^仅可保证输入数据是非负数精度无误差"),
    ("inexact-above", "<t>类型在<b>大于<n>时可能存在精度损失"),
    ("inexact", "^<t>类型计算存在精度损失"),
    ("inexact", "因<t>类型精度有限"),
)
# The cells of the parameter table, by column. A cell that is none of these is read as a sentence.
CELLS: dict[str, Wordings] = {
    "dtypes": (
        ("nothing", r"[-/]?|(?:const)?(?:acl\w*|\w*array|char\*?|int)|acl类型|注:"),
        ("dtypes-like", "(?:类型)?与<b>(?:类型)?一致"),
    ),
    "formats": (("nothing", "[-/]?"), ("formats-like", "与<b>一致"), ("formats", _FORMATS)),
    "rank": (
        ("nothing", "[-/]?"),
        ("rank-like", "(?:维度)?与<b>一致"),
        ("rank-outside", "(?:支持)?<range>维?"),
        ("rank-not", "<n>[维d]?"),
        ("rank-above", "不(?:大于|支持)<n>维?(?:以上)?"),
    ),
    "strided": (
        ("nothing", "[-/]?"),
        ("strided", "[√✓✔]|支持|是|yes"),
        ("never-strided", f"[×x✗]|不支持|否|no|{PARAM}"),
        ("strided-but", r"[√✓]?\(<t>不支持\)"),
    ),
}
KINDS = {
    "整型或布尔类型": (0, 1),
    "整型": (1,),
    "浮点(?:类型|数|型)": (2,),
    "复数(?:类型)?": (3,),
    "实数": (0, 1, 2),
}
ASPECTS = {"类型": "dtype", "形状": "shape", "格式": "format", "维度": "rank"}

NUMBER = r"-?\d{1,20}(?:\.\d{1,20})?(?:\^\d{1,2}|e-?\d{1,2})?"
_SLOTS = {
    **{f"<{slot}>": f"(?P<{slot}>{PARAM}+)" for slot in "ab"},
    **{f"<{slot}?>": f"(?P<{slot}>{PARAM}*)" for slot in "ab"},
    "<t>": f"(?P<t>{DTYPE}+)",
    "<u>": f"(?P<u>{DTYPE}+)",
    "<n>": f"(?P<n>{NUMBER}(?:维?[、,或]+{NUMBER})*)",
    "<range>": rf"(?P<range>\d{{1,2}}[维d]?[-~到与]\d{{1,2}}|\[{NUMBER},{NUMBER}\])",
    "<bounds>": rf"(?P<range>[\[(]{NUMBER},{NUMBER}[\])])",
    "<of>": f"(?P<of>{ASPECT}+)",
    "<kind>": f"(?P<kind>{'|'.join(KINDS)})",
}
_MOODS: dict[Mood, dict[str, str]] = {
    "error": {"<not>": "不", "<never>": "", "<only-error>": "", "<only-requirement>": "(?!)"},
    "requirement": {"<not>": "", "<never>": "不可?", "<only-error>": "(?!)", "<only-requirement>": ""},
}


class Fact(NamedTuple):
    relation: str
    a: tuple[str, ...] = ()
    b: tuple[str, ...] = ()
    dtypes: tuple[str, ...] = ()
    numbers: tuple[float, ...] = ()
    words: tuple[str, ...] = ()  # aspects, formats, products, options or a second list of dtypes


def compile_wording(pattern: str, mood: Mood = "error") -> re.Pattern[str]:
    """A slot that comes twice, in two alternatives, is numbered."""
    for slot, expansion in {**_MOODS[mood], **_SLOTS}.items():
        pattern = pattern.replace(slot, expansion)
    seen: list[str] = []

    def numbered(group: re.Match[str]) -> str:
        seen.append(group[1])
        return f"(?P<{group[1]}{'_' * (seen.count(group[1]) - 1)}>"

    return re.compile(re.sub(r"\(\?P<(\w+)>", numbered, pattern))


_TABLES: dict[str, list[tuple[str, re.Pattern[str]]]] = {
    "error": [(relation, compile_wording(pattern)) for relation, pattern in FAULTS],
    "state": [(relation, compile_wording(pattern)) for relation, pattern in STATES],
    "requirement": [(name, compile_wording(pattern, "requirement")) for name, pattern in (*PROPERTIES, *FAULTS)],
    **{column: [(name, compile_wording(pattern)) for name, pattern in cells] for column, cells in CELLS.items()},
}
_LIMITS = [(relation, compile_wording(pattern)) for relation, pattern in LIMITS]


def number(text: str) -> float:
    base, _, exponent = text.lstrip("-").partition("^")
    value = (int(base) if base.isdigit() else float(base)) ** int(exponent or 1)
    return float(-value) if text.startswith("-") else float(value)


def fact_from(relation: str, match: re.Match[str], lexicon: Lexicon) -> Fact:
    slots = {name.rstrip("_"): text for name, text in match.groupdict().items() if text}
    spanned = re.sub(r"(?<=[\d维d])-", "~", slots.get("range", ""))
    numbers = [number(text) for text in re.findall(NUMBER, slots.get("n", "") + slots.get("beyond", "") + spanned)]
    numbers += next((kinds for word, kinds in KINDS.items() if re.fullmatch(word, slots.get("kind", ""))), ())
    words = [ASPECTS[word] for word in re.findall(ASPECT, slots.get("of", ""))]
    words += dtypes_in(slots.get("u", ""))
    words += [slots[name] for name in ("formats", "products", "options") if name in slots]
    a, b = (lexicon.names_in(slots.get(slot, "")) for slot in "ab")
    return Fact(relation, a, b, dtypes_in(slots.get("t", "")), tuple(numbers), tuple(words))


@lru_cache(maxsize=1 << 14)
def _search(table: str, clause: str) -> tuple[str, re.Match[str]] | None:
    return next(((relation, match) for relation, rx in _TABLES[table] if (match := rx.fullmatch(clause))), None)


def understand(table: str, clause: str, lexicon: Lexicon) -> Fact | None:
    """`table` is error, state, requirement or the name of a column."""
    found = _search(table, clause)
    return fact_from(*found, lexicon) if found else None


def limits(sentence: str, lexicon: Lexicon) -> list[Fact]:
    if not re.search("精度|超时|确定性", sentence):
        return []
    return [fact_from(relation, match, lexicon) for relation, rx in _LIMITS if (match := rx.search(sentence))]


def cell_facts(column: str, text: str, name: str, lexicon: Lexicon) -> list[Fact] | None:
    if column == "dtypes":
        marked = re.findall(rf"({DTYPE})\^(\d(?:[、,]\d)*)", text)
        if marked:
            notes = [Fact("footnoted", (name,), (), dtypes_in(t), tuple(map(number, n[::2]))) for t, n in marked]
            return [Fact("dtypes-set", (name,), dtypes=dtypes_in(text)), *notes]
    fact = understand(column, text, lexicon)
    return None if fact is None else [] if fact.relation == "nothing" else [fact._replace(a=(name,))]
