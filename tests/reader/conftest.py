import pytest

from aclnn_cts.cases.documents import load_documents


@pytest.fixture(scope="package", autouse=True)
def cache_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cache")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ACLNN_CTS_CACHE", str(folder))
        patch.delenv("ASCEND_HOME_PATH", raising=False)
        yield folder
    load_documents.cache_clear()
