"""A deliberately wrong backend: the stand-in, except that it refuses transposed INT8 with hostile words."""

from aclnn_cts.backends.standin.backend import StandinBackend
from aclnn_cts.cases.model.call import Observation

MARKUP = (
    '</script><img src="http://127.0.0.1:9/x" onerror="window.ran=1"><script>window.ran=1</script>'
    "]]>&amp; `` [a](b) @all [bold]\x1b[31m\x00\x07\u202e 错误"
)


class Hostile(StandinBackend):
    def run(self, calls):
        calls = list(calls)
        for call, seen in zip(calls, super().run(calls), strict=True):
            wrong = seen.status == 0 and "self:INT8:3x5:transposed" in call.case.id
            yield Observation(status=561103, phase="first", message=MARKUP) if wrong else seen
