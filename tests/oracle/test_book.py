import codecs
import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from aclnn_cts.cases.data.inputs import input_values
from aclnn_cts.cases.documents import load_documents
from aclnn_cts.cases.model.convert import convert, to_numbers
from aclnn_cts.cases.model.dtypes import DTYPES
from aclnn_cts.cases.plumbing.errors import InputError
from aclnn_cts.oracles.known.deviant import DeviantValues, alike, deviant_outputs, holds_all
from aclnn_cts.oracles.known.deviations import api_globs, bundled, read_known, vocabulary
from tests.oracle.calls import Scalar, book, listed, tensor, trial

HEAD = '# ours\n\n[[deviation]]\nid = "mine"\nreason = "seen"\n'
F = tensor("FLOAT")


def predicted(known, each):
    predictions = known.predictions(each.oracle, each.case, each.expectation)
    return [(prediction.ids, prediction.status) for prediction in predictions]


def ids(known):
    return {entry.deviation.id for entry in known.entries}


def test_bundled_files_are_sound():
    specs = load_documents("9.1.0").specs
    for file in (*bundled("cann"), *bundled("torch")):
        file.check(*vocabulary())
    rules = [(file, each) for file in bundled("cann") for each in file.deviations]
    assert len({each.id for _, each in rules}) == len(rules)
    for file, each in rules:
        assert each.evidence in ("executed", "probed", "read")
        assert set(each.releases.split()) <= set(file.examined)
        assert set(api_globs(each.apis)) <= specs.keys(), each.id


def test_a_release_without_evidence_inherits_the_nearest_with_a_notice():
    assert not book(version="9.1.0").notices
    mended = {each.deviation.id for each in book(version="9.1.0").entries if each.deviation.mended}
    assert ids(book(version="9.2.0")) == ids(book(version="9.1.0")) - mended
    assert "inherits the known deviations of 9.1.0" in book(version="9.2.0").notices[0]
    assert "abs-complex64-refused" in ids(book(version="8.3.RC1")) - ids(book(version="9.0.0"))
    (notice,) = book(version="9.0.0").notices
    assert re.search(r"9\.0\.0 for \d{3} entry points: .* of 9\.1\.0", notice)


def test_who_gets_which_list():
    assert not book(version="standin-1.0").entries
    assert {entry.origin for entry in book(version="9.1.0", backend="plugin").entries} == {"cann"}
    assert {entry.origin for entry in book(HEAD + "status = 1", "2.13.0", "torch").entries} == {"torch"}
    assert "mine" in ids(book(HEAD + 'state = "raised"\nbackends = "tor*"', "2.13.0", "torch"))
    assert not book(HEAD + 'status = 1\nreleases = "9.0.0"').entries


def test_no_known_leaves_only_the_documents():
    text = HEAD + 'status = 1\n[[profile]]\nallow = "zero-sign"\nreason = "hardware"'
    for known in (book(text, "9.1.0", enabled=False), book(text, "2.13.0", "torch", enabled=False)):
        assert (known.entries, known.allowed_kinds("a2")) == ([], frozenset())


def test_a_deviation_applies_only_where_the_selected_documents_differ():
    call, cann = ("Abs", tensor("COMPLEX64"), F), book(version="9.1.0")
    assert predicted(cann, trial(*call)) == [(("abs-complex64",), 0)]
    assert predicted(cann, trial(*call, docs="9.1.0")) == []


def test_ordinary_calls_have_no_deviation():
    cann, short = book(version="9.1.0"), tensor("INT16")
    assert predicted(cann, trial("ClampMax", F, Scalar("FLOAT", 2.5), F)) == []
    assert predicted(cann, trial("Threshold", short, Scalar("INT16", 2), Scalar("INT16", 9), short)) == []
    assert predicted(cann, trial("Add", F, F, Scalar("FLOAT", 1.0), F, docs="9.1.0")) == []


def test_waived_checks_combine_and_the_others_stand():
    cann, point = book(version="9.1.0"), tensor("INT32", shape=())
    both = trial("ClampMax", point, Scalar("FLOAT", 1.0), point)
    assert predicted(cann, both) == [(("clamp-max-computes-in-out", "clamp-max-rank-0"), 0)]
    assert predicted(cann, trial("ClampMax", point, Scalar("FLOAT", 1.0), tensor("INT32"))) == []


@pytest.mark.parametrize(
    ("selector", "applies"),
    [
        ('apis = "aclnn[Inplace]Abs"', True),
        ('apis = ["aclnnAdd", "aclnnA*"]', True),
        ('apis = "aclnnAdd"', False),
        ('products = "A2, a3"', True),
        ("products = [910, 950]", False),
        ('cases = "aclnnAbs/c*"', True),
        ('cases = ["aclnnAbs/case"]', True),
        ('cases = ["aclnnAbs/cas"]', False),
        ('backends = "standin"', False),
        ('when = "in0.dtype == FLOAT and well_formed and not inplace and operands == (FLOAT,)"', True),
        ('when = "takes(USUAL_INTS)"', False),
        ("when = '\"dtype\" in broken'", False),
    ],
)
def test_selectors(selector, applies):
    assert bool(predicted(book(f"{HEAD}status = 561103\n{selector}"), trial("Abs", F, F))) is applies


@pytest.mark.parametrize(
    ("rest", "line", "cause"),
    [
        ("", 3, "say what happens instead"),
        ("status = ", 6, "not TOML"),
        ("stauts = 1", 6, "Did you mean status"),
        ('status = "161002"', 6, "Expected `int | null`"),
        ('state = "broken"', 6, "state"),
        ('status = 1\nproducts = "a9"', 7, "unknown product"),
        ('status = 1\nreleases = "latest"', 7, "releases"),
        ('status = 1\nwhen = "self.dtype == FLAOT"', 7, "Did you mean FLOAT"),
        ("status = 1\nwhen = \"__import__('os')\"", 7, "unknown function"),
        ('variant = "nan-kpet"', 6, "Did you mean nan-kept"),
        ('replaces = "colour"', 6, "takes null, dtype"),
        ('status = 1\naccepts = "False"', 7, "needs replaces"),
        ('status = 1\n[[deviation]]\nid = "mine"\nreason = "again"\nstatus = 2', 8, "used twice"),
        ('status = 1\n[[deviation]]\nid = "other"\nstatus = 2', 7, "reason"),
        ('status = 1\n[[profile]]\nreason = "all"\nallow = "wrong-values"', 9, "zero-sign and subnormal-flushed"),
        ('status = 1\n[profile]\nreason = "all"', 7, "two brackets"),
        ("status = 1\n[[deviations]]", 7, "Did you mean deviation"),
        ('status = 1\n[names]\nshort = "1 +"', 8, "cannot read"),
    ],
)
def test_a_mistake_is_named_with_file_and_line(rest, line, cause):
    with pytest.raises(InputError, match=rf"^mine\.toml:{line}: .*{re.escape(cause)}"):
        book(HEAD + rest)


@given(st.lists(st.sampled_from([*HEAD.splitlines(), "status = 1", "deviation = [1]", "names = 2", "cases = [[]]"])))
def test_any_file_loads_or_gets_a_message(lines):
    try:
        known = book("\n".join(lines))
    except InputError as error:
        message = str(error)
    else:
        message = "mine.toml:1: loaded"
        assert ids(known) <= {"mine"}
    assert re.match(r"mine\.toml:\d+: ", message)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "gbk", "utf-16"])
def test_files_as_people_save_them(tmp_path, encoding):
    path = tmp_path / "known.toml"
    path.write_bytes(codecs.encode((HEAD + 'ticket = "工单"\nstatus = 1\n').replace("\n", "\r\n"), encoding))
    assert book(read_known([path])[str(path)]).entries[0].deviation.ticket == "工单"


REAL = [dtype for dtype in DTYPES if "COMPLEX" not in dtype]


@pytest.mark.parametrize("source", REAL)
def test_holds_all_agrees_with_converting_the_edge_values(source):
    oracle, case, *_ = trial("Abs", tensor(source, shape=(127,)), F)
    edges = input_values(oracle.spec, oracle.operator.traits, type(case)(case.id, case.api, case.args, "edges"))["self"]
    numbers = [number for number in to_numbers(edges) if number == number]
    for target in REAL:
        kept = [number for number in to_numbers(convert(edges, target)) if number == number]
        assert holds_all(source, target) == (kept == numbers), target


@given(
    st.sampled_from(["GtScalar", "ClampMin"]),
    *[st.sampled_from(["INT8", "INT32", "FLOAT16", "FLOAT", "DOUBLE"])] * 3,
    st.sampled_from([Scalar("DOUBLE", 0.1), Scalar("DOUBLE", 2.0), Scalar("INT64", 100), Scalar("INT64", 2049)]),
)
def test_dtypes_called_alike_give_the_same_outputs(name, dtype, one, other, scalar):
    oracle, case, inputs, _ = trial(name, tensor(dtype, shape=(99,)), scalar, tensor(one, shape=(99,)), docs="9.1.0")
    if one != other and alike(oracle, case.args, one, other):
        first, second = (
            listed(next(deviant_outputs(oracle, case, inputs, DeviantValues(each)))) for each in (one, other)
        )
        np.testing.assert_array_equal(first, second)


def test_a_condition_may_ask_about_the_elements_of_an_input():
    known = book('[[deviation]]\nid = "trap"\nreason = "seen"\nwhen = "0 in elements1"\nstate = "crash"')
    for divisors, count in (((3, 0), 1), ((3, 1), 0)):
        oracle, case, inputs, expectation = trial(
            "GtTensor", tensor("INT32", 1, 2), tensor("INT32", *divisors), tensor("BOOL", 0, 0)
        )
        assert len(known.predictions(oracle, case, expectation, inputs)) == count
        assert known.predictions(oracle, case, expectation) == ()


def test_no_built_in_entry_depends_on_how_the_data_was_made():
    for file in (*bundled("cann"), *bundled("torch")):
        for each in file.deviations:
            assert not each.cases
            texts = filter(None, (file.when, each.when, each.accepts, each.compute, each.through))
            assert not any("recipe" in file.expression(text, "a2").names for text in texts), each.id
