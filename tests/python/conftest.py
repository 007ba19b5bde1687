import os

import pytest


@pytest.fixture(autouse=True, scope="session")
def own_environment(tmp_path_factory):
    """Outside the checkout, with none of the developer's settings."""
    with pytest.MonkeyPatch.context() as patch:
        for name in ("TENON_CONFIG", "TENON_PLUGIN_PATH", "LD_LIBRARY_PATH", "PYTHONPATH"):
            patch.delenv(name, raising=False)
        patch.chdir(tmp_path_factory.mktemp("elsewhere"))
        # Tenon refuses a plugin that any user could replace.
        mask = os.umask(0o022)
        yield
        os.umask(mask)
