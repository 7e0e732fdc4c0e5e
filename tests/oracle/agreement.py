"""Hold expectations and known deviations against recorded rows."""

from collections import Counter
from functools import cache

from aclnn_cts.cases.model.environment import Environment
from aclnn_cts.oracles.known.deviant import alike
from aclnn_cts.oracles.known.deviations import api_globs, deviations_for, matches
from aclnn_cts.oracles.operators import operator_for
from aclnn_cts.oracles.reference.expectation import oracle_for

FAULTS = ("unexplained", "contradicted", "other compute dtype")


@cache
def cann_book(release):
    return deviations_for(Environment("npu", release, has_statuses=True), {})


def oracle_of(documents, api, product):
    """None unless the documents support the product and the suite can run the entry point."""
    spec, operator = documents.specs.get(api), operator_for(api)
    return oracle_for(spec, operator, product) if spec and operator and spec.products.get(product) else None


def claims(oracle, book):
    """All that decides a status or a compute dtype, so that equal releases and products share their work."""
    rules = oracle.rules
    checks = frozenset((check.rule.when, check.rule.kind, check.rule.status) for check in rules.checks)
    tables = [(each.table, bool(each.taken_from), each.products) for each in oracle.spec.promotions]
    lists = {name: value if value is True else sorted(value) for name, value in rules.constants.items()}
    deviations = [each.deviation.id for each in book.candidates(oracle.spec.api, oracle.product, "")]
    return oracle.spec.api, oracle.product.replace("a3", "a2"), checks, tables, lists, deviations


def _same_compute(oracle, case, computes, recorded):
    """The recorded dtype is what the main kernel reads, which says less than it seems in three cases."""
    traits, args = oracle.operator.traits, case.resolved()
    if any(alike(oracle, args, dtype, recorded) for dtype in computes):
        return True
    reads_integers_itself = (
        traits.floats(args[param.name] for param in oracle.spec.inputs)
        and "FLOAT" in computes
        and ("INT" in recorded or recorded == "BOOL")
    )
    only_moves_truth_values = traits.exact and "BOOL" in computes
    return reads_integers_itself or only_moves_truth_values or traits.result == "converted"


def hold(oracle, book, case, answer):
    """What explains a row (documented, known or unspecified), or one of `FAULTS`; and the deviations that applied."""
    expectation = oracle.expect(case)
    predictions = book.predictions(oracle, case, expectation)
    computes = [reading.compute for reading in expectation.readings]
    if predictions:
        (prediction,) = predictions
        if answer.status != (prediction.status if prediction.state == "returned" else prediction.state):
            return "contradicted", prediction.ids
        found, computes = ("known", prediction.ids), [prediction.values.compute] if prediction.values else []
    elif expectation.form == "unspecified":
        return "unexplained" if answer.status in ("crash", "no-executor") else "unspecified", ()
    elif answer.status == expectation.status or answer.status in expectation.also_allowed:
        found = "documented", ()
    else:
        return "unexplained", ()
    if answer.compute and computes and not _same_compute(oracle, case, computes, answer.compute):
        return "other compute dtype", found[1]
    return found


class Tally:
    def __init__(self):
        self.counts = Counter()  # by (api, accepted, finding)
        self.used = Counter()  # rows by deviation and entry point
        self.faults = []
        self.unreadable = 0  # rows with a dtype or a format that the suite cannot pass

    def add(self, oracle, book, case, answer):
        finding, ids = hold(oracle, book, case, answer)
        self.counts[case.api, answer.status == 0, finding] += 1
        for name in ids:
            self.used[name, case.api] += 1
        if finding in FAULTS:
            self.faults.append((finding, oracle.product, case.id, answer, ids))

    def update(self, other):
        self.counts.update(other.counts)
        self.used.update(other.used)
        self.faults += other.faults

    def count(self, *findings, api=None, accepted=None):
        return sum(
            rows
            for (name, was_accepted, finding), rows in self.counts.items()
            if api in (None, name) and accepted in (None, was_accepted) and (not findings or finding in findings)
        )

    def share(self, *findings, **where):
        return self.count(*findings, **where) / max(self.count(**where), 1)


def claimed_as_executed(files, apis):
    """Each deviation that says `executed`, with each of its entry points."""
    deviations = (each for file in files for each in file.deviations if each.evidence == "executed")
    return {(each.id, api) for each in deviations for api in apis if matches(api, api_globs(each.apis))}
