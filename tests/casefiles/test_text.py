"""Encodings, and the lines that messages name."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from aclnn_cts.cases.plumbing.errors import InputError
from aclnn_cts.cases.plumbing.textfile import decode
from aclnn_cts.oracles.known.deviations import user_file
from tests.casefiles.helpers import jsonl, unary


def commented(words):
    return jsonl(f"# {words}", unary())


@pytest.mark.parametrize(
    ("encoding", "words"),
    [
        *(("gbk", words) for words in ("是", "用例", "测试", "备注", "绝对值", "空张量", "精度—不达标·待修复")),
        *(("big5", words) for words in ("已知問題", "精度不達標，等待修復")),
        *(("cp1252", words) for words in ("café", "Prüfung für Übergrößen", "“quoted” – dash")),
    ],
)
def test_a_short_file_in_a_legacy_encoding_reads_rightly(encoding, words):
    assert decode(commented(words).encode(encoding), "f") == commented(words)


@pytest.mark.parametrize(
    ("raw", "message"),
    [
        (commented("Größe").encode("cp1252"), "could be in GBK, Big5 or Windows-1252"),
        (commented("ação").encode("cp1252"), "could be in GBK, Big5 or Windows-1252"),
        (commented("中文").encode("big5"), "could be in GBK, Big5 or Windows-1252"),
        (commented("用例").encode("big5"), "could be in GBK, Big5 or Windows-1252"),
        (commented("x").encode("utf-16-le"), "UTF-16 without its byte order mark"),
        (bytes(range(128, 256)), "not a text file"),
    ],
)
def test_a_file_that_is_in_doubt_gets_a_message(raw, message):
    with pytest.raises(InputError, match=f"f: .*{message}.*save it as UTF-8"):
        decode(raw, "f")


@given(
    st.text(st.characters(codec="utf-8", exclude_characters="\0\r\ufeff")),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
)
def test_unicode_is_never_in_doubt(text, encoding):
    assert decode(text.replace("\n", "\r\n").encode(encoding), "f") == text


GOOD = '[[deviation]]\nid = "a"\nstatus = 1\n'


@pytest.mark.parametrize(
    ("text", "line"),
    [
        (f'{GOOD}reason = """\n[[deviation]]\nproducts = 1\n"""\nproducts = "a9"\n', 8),
        (f'{GOOD}reason = "r"\n\n[[ "deviation" ]]\nid = "b"\nreason = "r"\nstatus = "x"\n', 9),
        ('deviation = [\n{id = "a", reason = "r", status = 1},\n# next\n{id = "b", reason = "r"},\n]\n', 4),
        ('# 中文\ntitle = "t"\ntitel = "t"\n', 3),
    ],
)
def test_a_fault_in_a_deviation_file_has_its_line(text, line):
    with pytest.raises(InputError, match=f"^known:{line}: "):
        user_file("known", text)


def test_a_deviation_names_backends_and_products_in_any_letter_case():
    (deviation,) = user_file("known", f'{GOOD}reason = "r"\nbackends = "NPU my:Card"\nproducts = "A2"').deviations
    assert (deviation.backends, deviation.products) == ("npu my:Card", "a2")
