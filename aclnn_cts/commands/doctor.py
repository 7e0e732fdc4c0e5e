"""`aclnn-cts doctor`: is this machine ready for the npu and torch_npu backends?"""

import os
import re
from collections.abc import Iterator
from contextlib import closing
from typing import Literal, NamedTuple, TypeAlias

import click

from aclnn_cts.backends.npu.backend import NpuBackend
from aclnn_cts.backends.npu.installation import Installation
from aclnn_cts.backends.npu.readiness.cautions import cautions
from aclnn_cts.backends.npu.readiness.remedies import REMEDIES, SetupProblem
from aclnn_cts.backends.protocol import BackendOptions
from aclnn_cts.backends.torch_npu.pairing import installed_version, mismatches, torch_npu_installed
from aclnn_cts.cases.documents import load_documents
from aclnn_cts.cases.model.environment import TORCH_NPU, Environment
from aclnn_cts.cases.model.products import PRODUCT_NAMES, parse_product
from aclnn_cts.cases.plumbing.errors import EnvironmentProblem, InputError
from aclnn_cts.cases.specs.releases import bundled_releases, nearest_release
from aclnn_cts.moved import former_names
from aclnn_cts.reports.text import one_line

# The steps in the order in which they are checked, by the part that a problem blames.
_STEPS = {
    "pyacl": "pyACL",
    "impostor": "pyACL",
    "driver": "driver",
    "libraries": "libraries",
    "loader": "libraries",
    "chip": "chip",
    "operators": "operators",
    "device": "devices",
    "torch_npu": "torch_npu",
}
_MISSING_SHOWN = 5
_Grade: TypeAlias = Literal["ok", "warning", "FAILED"]


class Diagnosis(NamedTuple):
    grade: _Grade
    subject: str
    text: str
    remedy: str = ""


def _installation(environment: Environment) -> Iterator[Diagnosis]:
    facts = environment.facts
    yield Diagnosis("ok", "pyACL", facts["pyacl"])
    yield Diagnosis("ok", "libraries", f"{facts['libraries']} in {facts.get('home', 'LD_LIBRARY_PATH')}")
    if failures := facts.get("libraries that did not load"):
        yield Diagnosis(
            "warning", "libraries", failures, "Their entry points will be missing. Install that package again."
        )
    if environment.version == "unknown":
        remedy = "Set ASCEND_HOME_PATH to the toolkit, or choose the documents with --docs."
        yield Diagnosis("warning", "CANN", "no file or call names the release", remedy)
    else:
        yield Diagnosis("ok", "CANN", ", ".join(filter(None, (environment.version, facts.get("operator package")))))
    if "driver" in facts:
        yield Diagnosis("ok", "driver", facts["driver"])
    elif environment.hardware:
        remedy = "In a container, mount /usr/local/Ascend/driver/version.info."
        yield Diagnosis("warning", "driver", "its version is unknown", remedy)


def _devices(environment: Environment) -> Iterator[Diagnosis]:
    facts, product = environment.facts, environment.product or ""
    chip = f"{facts.get('soc', 'unnamed')} is product {product} ({PRODUCT_NAMES[product]})"
    yield Diagnosis("ok", "chip", f"{chip}, overflow mode {facts['overflow mode']}")
    for device in environment.devices:
        subject = f"device {device.index}"
        if device.problem:
            yield Diagnosis("FAILED", subject, device.problem, REMEDIES["device"])
        else:
            yield Diagnosis("ok", subject, f"physical device {device.physical} is healthy")
    yield Diagnosis("ok", "known-good call", facts["known-good call"])
    if stray := facts.get("stray writes of the known-good call"):
        remedy = "Every case may fail in the same way. Suspect the suite's padding rule before the operators."
        yield Diagnosis("warning", "known-good call", stray, remedy)
    if facts["deterministic"] != "context and process":
        remedy = "Some operators read the context's option and some the process's, so repeated calls may differ."
        yield Diagnosis("warning", "determinism", f"option set: {facts['deterministic']}", remedy)
    if not environment.hardware:
        yield Diagnosis(
            "warning", "hardware", f"this is a {facts['runs on']}: its results are no evidence about an NPU"
        )


def _entry_points(backend: NpuBackend, environment: Environment) -> Iterator[Diagnosis]:
    release = nearest_release(environment.version, bundled_releases()) or "baseline"
    specs = load_documents(release).specs
    libraries = backend.symbols(api for api, spec in specs.items() if spec.products.get(environment.product or ""))
    missing = [api for api, library in libraries.items() if not library]
    text = f"{len(libraries) - len(missing)} of the {len(libraries)} in the {release} documents for this product"
    if missing:
        names = ", ".join(missing[:_MISSING_SHOWN]) + (", ..." if len(missing) > _MISSING_SHOWN else "")
        remedy = "A run reports them as missing. Check that the operator package is complete."
        yield Diagnosis("warning", "entry points", f"{text}; not found: {names}", remedy)
    else:
        yield Diagnosis("ok", "entry points", text)


def examine(options: BackendOptions) -> list[Diagnosis]:
    findings: list[Diagnosis] = []
    with closing(NpuBackend(options)) as backend:
        try:
            environment = backend.environment()
            findings += [*_installation(environment), *_devices(environment)]
            findings += [Diagnosis("warning", *caution) for caution in cautions(environment)]
            findings += _entry_points(backend, environment)
        except SetupProblem as problem:
            findings.append(Diagnosis("FAILED", _STEPS[problem.part], problem.finding, problem.remedy))
    return findings


def _pairing(torch: str, torch_npu: str, cann: str) -> list[Diagnosis]:
    versions = f"torch {torch or 'unknown'}, torch_npu {torch_npu or 'unknown'}, CANN {cann or 'unknown'}"
    warnings = [Diagnosis("warning", *caution) for caution in mismatches(torch, torch_npu, cann)]
    return warnings or [Diagnosis("ok", "pairing", versions)]


def examine_torch_npu(options: BackendOptions, required: bool) -> list[Diagnosis]:
    from aclnn_cts.backends.torch_npu import backend as through_torch

    cann = Installation(os.environ).release()
    failed: _Grade = "FAILED" if required else "warning"
    with closing(through_torch.TorchNpuBackend(options)) as backend:
        try:
            environment = backend.environment()
        except SetupProblem as problem:
            versions = installed_version("torch"), installed_version(TORCH_NPU)
            pairing = _pairing(*versions, cann) if all(versions) else []
            return [*pairing, Diagnosis(failed, TORCH_NPU, problem.finding, problem.remedy)]
    facts = environment.facts
    findings = _pairing(facts["torch"], facts.get(TORCH_NPU, ""), cann)
    for device in environment.devices:
        if device.problem:
            findings.append(Diagnosis(failed, TORCH_NPU, device.problem, REMEDIES["device"]))
        else:
            text = (
                f"physical device {device.physical} ({facts['runs on']}): {device.doubt or 'a known-good call passes'}"
            )
            findings.append(Diagnosis("warning" if device.doubt else "ok", TORCH_NPU, text))
    return findings + [Diagnosis("warning", *caution) for caution in through_torch.blind_spots(environment)]


def _parse_devices(text: str) -> tuple[int, ...]:
    if text and not re.fullmatch(r"\s*[0-9]{1,4}\s*(,\s*[0-9]{1,4}\s*)*", text):
        raise InputError(f"--devices takes numbers between commas, such as 0,1, not {text[:40]!r}")
    return tuple(int(index) for index in text.split(",")) if text else ()


@click.command()
@click.option("--devices", default="", metavar="0,1", help="The cards to check.  [default: all that are visible]")
@click.option("--product", help="The product of a chip that the suite does not know.")
@click.option(
    "--backend",
    type=click.Choice(["npu", TORCH_NPU], case_sensitive=False),
    help="Check only this one.  [default: npu, and with mere warnings torch_npu if it is installed]",
)
def doctor(devices: str, product: str | None, backend: str | None) -> None:
    """Check pyACL, the libraries, torch_npu, their versions and each card, and say how to mend what is wrong."""
    options = BackendOptions(parse_product(product) if product else None, devices=_parse_devices(devices))
    findings = [] if backend == TORCH_NPU else examine(options)
    if backend == TORCH_NPU or (not backend and torch_npu_installed()):
        findings += examine_torch_npu(options, required=bool(backend))
    for grade, subject, text, remedy in findings:
        first, *rest = (one_line(line) for line in (*text.splitlines(), *remedy.splitlines()))
        click.echo("\n".join([f"{grade:8}{subject:17}{first}", *(f"{'':25}{line}" for line in rest)]))
    if any(finding.grade == "FAILED" for finding in findings):
        healthy = any(finding.subject == "known-good call" for finding in findings)
        click.echo("Not ready: a run would use the healthy cards alone." if healthy else "Not ready.")
        raise SystemExit(EnvironmentProblem.exit_status)
    click.echo("Ready.")


__getattr__ = former_names(__name__)
