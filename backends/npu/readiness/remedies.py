"""How to mend each part of an installation."""

import shlex
import sys

from aclnn_cts.backends.device.problems import DeviceProblem, Part
from aclnn_cts.backends.npu.installation import Installation

_NOT_FROM_PIP = "pyACL comes with the toolkit, not from pip: the packages `acl` and `pyacl` on PyPI are unrelated."
REMEDIES: dict[Part, str] = {
    "pyacl": f"{{source}} It adds pyACL to PYTHONPATH, so do not overwrite that variable.\n{_NOT_FROM_PIP}",
    "impostor": f"{_NOT_FROM_PIP}\n"
    "Run `{python} -m pip uninstall acl pyacl`, or remove a stray `acl` folder. {source}",
    "loader": "{source} LD_LIBRARY_PATH must hold the toolkit's and the driver's libraries before Python starts.",
    "libraries": "{source}",
    "driver": "Check the driver with `npu-smi info`, and ASCEND_RT_VISIBLE_DEVICES (ascending, without spaces).\n"
    "A container needs /dev/davinci<N>, /dev/davinci_manager, /dev/devmm_svm, /dev/hisi_hdc and the host's driver.",
    "operators": "Install the operator package for this chip and release: Ascend-cann-<chip>-ops, or "
    "Ascend-cann-kernels-<chip> before 8.5.0.\nASCEND_OPP_PATH must name the toolkit's `opp` folder. {source}",
    "device": "Look at the card with `npu-smi info`, or choose another with --devices. The suite never resets a card.",
    "chip": "Name the product that it belongs to with --product.",
    "torch_npu": "Install the torch_npu that pairs with this torch and CANN: `aclnn-cts doctor` checks that. {source}",
}


class SetupProblem(DeviceProblem):
    """One part of the installation does not work."""

    def __init__(self, part: Part, finding: str, installation: Installation, backend: str = "npu") -> None:
        scripts = installation.setup_scripts()
        source = (
            f"Run `source {shlex.quote(str(scripts[0]))}` in this shell."
            if scripts
            else "Install the CANN toolkit and run `source /usr/local/Ascend/cann/set_env.sh` "
            "(ascend-toolkit/set_env.sh before 8.5.0)."
        )
        self.part, self.finding = part, finding
        self.remedy = REMEDIES[part].format(source=source, python=shlex.quote(sys.executable))
        super().__init__(f"The {backend} backend cannot run: {finding.rstrip('.')}.\n{self.remedy}")
