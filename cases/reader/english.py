"""The set phrases of the English pages, put into the Chinese words that the wordings know."""

import re

_NAMES = r"(?:\w+(?: \(non-empty\))?(?:,? (?:and|or) |, ))*\w+(?: \(non-empty\))?"
_ASPECT = r"(?:data types?|dtypes?|(?:data )?formats?|shapes?|types?|numbers? of dimensions|dimensions|values?)"
_ASPECTS = rf"{_ASPECT}(?:(?:,? (?:and|or) |, ){_ASPECT})*"
_THAT_OF = rf"(?:(?:that|those|the {_ASPECTS}) of )?"
_NEW_CLAUSE = rf"(?:the|its) (?:{_ASPECT}|number of \w+|size) (?:can|must|is)|must |is "

PHRASES = (
    (r"(?<=\S)\.(?= |$)", "。"),
    (r"^[*\s]*(?:for|on) (?:the )?(?=[\ue300-\ue3ff])", ""),
    (r"((?-i:\b[A-Z]{2,}\d*)),? and (?!(?-i:[A-Z]{2}))", r"\1,"),
    (
        rf"\b((?:can|must|is|are|supports?) [^。,]{{1,200}}?),? and (?={_NEW_CLAUSE})",
        r"\1,",
    ),
    (r"^(?:the )?(?:same as|consistent with|identical to)", "is the same as"),
    (r"(?:remains?|must remain|should be|needs? to be) (?=the same|consistent)", "is "),
    (r"identical to", "the same as"),
    (r"\b(?:the )?(?:input|output) (?=(?!tensor|data|shape|is|and|or)\w+(?:\.|。|$))", ""),
    (r"\bonly ([^。,]{1,200}?) (?:is|are) supported for (?:the )?(?:input |output )?(\w+)", r"\2 supports only \1"),
    (r"\bsupports? ([^。]{1,200}?) only\b", r"supports only \1"),
    (r"\bthe supported (data types?|formats?) (?:is|are|include)", r"\1 can be"),
    (r"\((?:see|for details)[^()]*tensor.?scalar[^()]*\)", "(参见tensorscalar互推导关系)"),
    (r"\((?:see|for details)[^()]*deduction[^()]*\)", "(参见互推导关系)"),
    (r"\((?:see|for details)[^()]*\)|\(dtype\)|\b(?:the )?passed ", ""),
    (r"defaults? to a non-deterministic implementation", "默认非确定性实现"),
    (r"defaults? to a deterministic implementation", "默认确定性实现"),
    (r"^determinis\w+(?: comput\w+| description)?", "确定性计算"),
    (r"all tensors within this parameter must share the same data type", "该参数中所有tensor类型一致"),
    (rf"^a tensor in ({_NAMES}) has", r"\1 has"),
    (rf"the data types of tensors in ({_NAMES}) do not match", r"\1中tensor类型不一致"),
    (r"empty tensors are (not )?supported", r"\1支持空tensor"),
    (r"non-contiguous tensors are (not )?supported", r"\1支持非连续tensor"),
    (r"\b(?:the )?(?:(?:input|output) )?parameters? (?=\w+(?:,| and| can| do| supports?))", ""),
    (rf"\bthe ({_NAMES}) (?:parameter|tensor)s?\b", r"\1"),
    (rf"the data types? (?:deduced|inferred) from ({_NAMES})", r"\1推导后类型"),
    (r"the (?:deduced|inferred) data type", "推导后类型"),
    (rf"broadcasting cannot be performed (?:for|on|between) (?:the shapes of )?({_NAMES})", r"\1不满足broadcast"),
    (rf"(?:is|are|must be) (?:the same as|consistent with) {_THAT_OF}({_NAMES})", r"与\1一致"),
    (rf"(?:is|are) (?:different from|inconsistent with) {_THAT_OF}({_NAMES})", r"与\1不一致"),
    (rf"(?:cannot be converted|is not convertible) from {_THAT_OF}(\w+)", r"不是\1可转换类型"),
    (rf"must be (?:convertible|a data type that can be converted) from {_THAT_OF}(\w+)", r"是\1可转换类型"),
    (rf"cannot be (?:converted|cast) (?:in)?to {_THAT_OF}", "不可转换为"),
    (rf"(?:must be convertible|can be converted) (?:in)?to {_THAT_OF}", "可转换为"),
    (r"cannot be converted to each other", "不可转换"),
    (rf"it must meet the broadcast relationship with ({_NAMES})", r"与\1满足broadcast"),
    (rf"\b(?:its|the) ({_ASPECT}) and {_THAT_OF}(?!{_ASPECT})({_NAMES}) (?=must)", r"\1与\2 "),
    (rf"\b(?:the )?({_ASPECTS}) of ({_NAMES})", r"\2 \1"),
    (rf"(?:the )?data types? ({_NAMES}) (?:is|are) not supported", r"不支持\1"),
    (r"(?:is|are) a null pointers?|are null pointers", "是空指针"),
    (r"(?:is|are) out of the dimension range of (\w+)", r"超出\1维度范围"),
    (r"(?:is|are) not supported", "不在支持范围"),
    (r"(?:has|have|exceeds?|is greater than) (?:more than )?(?:eight|8)(?: dimensions|D)?", "维度大于8"),
    (r"(?:is|are) (?:different|inconsistent)", "不一致"),
    (r"do(?:es)? not match", "不匹配"),
    (r"cannot be deduced", "不满足推导"),
    (r"do(?:es)? not (?:meet|comply with|satisfy)", "不满足"),
    (r"must (?:meet|comply with|satisfy)", "满足"),
    (r"(?:the )?(?:data )?(?:type )?deduction (?:rules?|relationship)", "推导规则"),
    (r"(?:the )?conversion (?:rules?|relationship)", "转换规则"),
    (r"(?:the )?broadcast(?:ing)? (?:rules?|relationship)", "broadcast"),
    (r"cannot be(?= [A-Z])|do(?:es)? not support|\bnot supported", "不支持"),
    (r"can only be(?= [A-Z])|supports? only|only supports?", "仅支持"),
    (r"can also be|also supports?|additionally supports?", "额外支持"),
    (r"\bcan be\b|\bsupport(?:s|ed)?\b", "支持"),
    (r"\b(\d)D?(?: to |–)(\d)(?:D| dimensions)?", r"\1-\2"),
    (r"(?:is|are) less than or equal to", "不大于"),
    (r"(?:is|are|must be) greater than or equal to", "不小于"),
    (r"(?:is|are) less than", "小于"),
    (r"(?:is|are|must be) greater than", "大于"),
    (r"\b(?:when|if) ([^,]*),", r"当\1时,"),
    (r"\b(?:is|are|must be) not\b", "不是"),
    (r"\b(?:is set to|is|are|must be)\b", "是"),
    (r"\bnot ", "不"),
    (r"\b(?:data )?types?\b", "类型"),
    (r"\b(?:data )?formats?\b", "格式"),
    (r"\bshapes\b", "shape"),
    (r"\b(?:numbers? of )?dimensions\b(?: 维度)?", "维度"),
    (r"(?<=\w )(?<!or )(?<!and )values?(?= [不是大小])", "值"),
    (r"\boptional\b", "可选"),
    (r",? \band\b", "与"),
    (r",? \bor\b", "或"),
    (r"\b(?:the|its)\b|\(non-empty\)", ""),
)
_PHRASES = [(re.compile(pattern, re.I | re.A), replacement) for pattern, replacement in PHRASES]
_IS_ENGLISH = re.compile(r"[^\u4e00-\u9fff]*")
_HAS_WORDS = re.compile(r"[a-z]{2} | [a-z]{2}|\d–\d|[Ss]upported|Optional|Determin")


def translate(text: str) -> str:
    if _HAS_WORDS.search(text) and _IS_ENGLISH.fullmatch(text):
        for pattern, replacement in _PHRASES:
            text = pattern.sub(replacement, text)
    return text
