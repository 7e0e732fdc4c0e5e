import pytest
from msgspec.structs import replace

from aclnn_cts.reports.run.store import Run, RunWriter
from tests.reports.runs import SMALL, derive, real_run, results_of


def stored(run):
    return {(item, result.id): result for item, result in results_of(run)}


@pytest.fixture(scope="module")
def shards(tmp_path_factory):
    options = ("--backend", "numpy,standin", *SMALL)
    return [real_run(tmp_path_factory.mktemp("shard"), *options, "--shard", f"{n}/2") for n in (1, 2)]


def product(run, folder, name, plan=None, **changes):
    plan = {"products": (name,)} | (plan or {})
    return derive(run, folder / name, keep=lambda item: item.product == name, plan=plan, **changes).folder


def test_shards_join_into_the_whole_run(clean, shards, tmp_path, cli):
    assert cli("merge", *[shard.folder for shard in shards], "--out", tmp_path)[0] == 0
    assert stored(Run(tmp_path)) == stored(clean)
    assert cli("diff", clean.folder, tmp_path)[0] == 0


def test_an_absent_shard_is_named_and_can_follow(shards, tmp_path, cli):
    status, printed = cli("merge", shards[0].folder, "--out", tmp_path / "half")
    assert status == 1
    assert "absent shards of 310p,a2 (numpy,standin): 2/2" in printed
    assert cli("merge", tmp_path / "half", shards[1].folder, "--out", tmp_path / "whole")[0] == 0


def test_products_join(clean, tmp_path, cli):
    assert cli("merge", *[product(clean, tmp_path, name) for name in ("a2", "310p")], "--out", tmp_path / "all")[0] == 0
    assert stored(Run(tmp_path / "all")) == stored(clean)
    assert Run(tmp_path / "all").manifest.plan.products == ("a2", "310p")


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"problems": ("card 3 died",)}, "310p: card 3 died"),
        ({"finished": None}, "310p: it never finished"),
        ({"edit": lambda item, result: {"outcome": "unsupported"}}, "310p: standin judged no case"),
    ],
)
def test_a_good_part_does_not_hide_a_bad_one(clean, tmp_path, cli, changes, reason):
    parts = product(clean, tmp_path, "a2"), product(clean, tmp_path, "310p", **changes)
    status, printed = cli("merge", *parts, "--out", tmp_path / "all")
    assert (status, reason in printed) == (1, True)


def test_runs_that_do_not_belong_together_are_refused_by_name(clean, shards, tmp_path, cli):
    environments, specs = clean.manifest.environments, clean.documents.specs
    newer = environments | {"standin": replace(environments["standin"], version="next")}
    rewritten = replace(clean.documents, specs=specs | {"aclnnAbs": replace(specs["aclnnAbs"], rules=())})
    first = product(clean, tmp_path, "a2")
    refusals = [
        (first, product(clean, tmp_path / "1", "310p", {"seed": 3}), "seed is 0 in one and 3 in the other"),
        (first, product(clean, tmp_path / "2", "310p", environments=newer), "and at next in the other"),
        (first, product(clean, tmp_path / "3", "310p", documents=rewritten), "the spec of aclnnAbs differs"),
        (first, clean.folder, "overlap: both hold aclnnAbs a2"),
        (shards[0].folder, shards[0].folder, "overlap: they are shards 1/2 and 1/2"),
    ]
    for one, other, reason in refusals:
        status, printed = cli("merge", one, other, "--out", tmp_path / "all")
        assert (status, f"{one} and {other}" in printed, reason in printed) == (4, True, True), printed
        assert not (tmp_path / "all").exists()


def test_merge_never_overwrites(clean, tmp_path, cli):
    (tmp_path / "notes.txt").write_text("mine")
    assert cli("merge", clean.folder, "--out", tmp_path)[0] == 4
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]


def test_shards_of_the_first_release_with_other_calls_are_refused(shards, tmp_path, cli):
    first, second = (derive(shard, tmp_path / str(n), contents={}) for n, shard in enumerate(shards))
    extra = replace(second.calls[0], id=f"{second.calls[0].api}/extra")
    RunWriter(second.folder).start(second.manifest, second.documents, [*second.calls, extra])
    status, printed = cli("merge", first.folder, second.folder, "--out", tmp_path / "all")
    assert (status, f"the list of cases of {extra.api} differs" in printed) == (4, True)


def test_shards_of_two_releases_of_the_suite_are_refused(shards, tmp_path, cli):
    old = [derive(shard, tmp_path / str(n), entry_points=None).folder for n, shard in enumerate(shards)]
    status, printed = cli("merge", old[0], shards[1].folder, "--out", tmp_path / "mixed")
    assert (status, "two releases of the suite" in printed) == (4, True)
    cli("merge", old[0], "--out", tmp_path / "part")
    assert cli("merge", tmp_path / "part", *old[1:], "--out", tmp_path / "all")[0] == 0


def test_the_logs_of_runs_of_one_name_are_all_kept(clean, tmp_path, cli):
    for name in ("a2", "310p"):
        folder = product(clean, tmp_path / name, name).rename(tmp_path / name / "run")
        (folder / "logs").mkdir()
        (folder / "logs" / "device.log").write_text(name)
    cli("merge", tmp_path / "a2/run", tmp_path / "310p/run", "--out", tmp_path / "all")
    assert {path.read_text() for path in (tmp_path / "all").rglob("device.log")} == {"a2", "310p"}


@pytest.mark.parametrize(("kind", "status"), [("backend", 1), ("product", 0)])
def test_a_shard_whose_backend_judged_nothing_is_not_hidden_by_another(shards, tmp_path, cli, kind, status):
    idle = derive(shards[1], tmp_path / "idle", lambda item, result: {"outcome": "unsupported", "kind": kind})
    assert cli("merge", shards[0].folder, idle.folder, "--out", tmp_path / "all")[0] == status


def test_hardware_evidence_is_only_for_the_products_that_ran_on_a_card(clean, tmp_path, cli):
    numpy, standin = (clean.manifest.environments[name] for name in ("numpy", "standin"))
    card = product(clean, tmp_path, "a2", environments={"numpy": numpy, "standin": replace(standin, hardware=True)})
    plan = {"products": ("310p",), "backends": ("numpy",)}
    other = derive(
        clean,
        tmp_path / "cpu",
        keep=lambda item: item[1::2] == ("310p", "numpy"),
        plan=plan,
        environments={"numpy": numpy},
    )
    printed = cli("merge", card, other.folder, "--out", tmp_path / "all")[1]
    assert f"Hardware evidence: standin, CANN {standin.version}, a2." in printed
