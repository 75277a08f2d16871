import os
import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest

from riverlens.sim.river import River
from riverlens.sim.save import save_river
from tests.servers import Mosquitto


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Keep tests that share a slow fixture on one xdist worker: the demo, the recording, or those of a module."""
    for item in items:
        group = next((name for name in ("demo", "recording") if name in item.fixturenames), None)
        item.add_marker(pytest.mark.xdist_group(group or item.nodeid.partition("::")[0]))


@pytest.fixture(scope="session", autouse=True)
def shared_state_home(tmp_path_factory):
    """For fixtures that outlive a test."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
        patch.setenv("RIVERLENS_WEB__LISTEN", "127.0.0.1:0")  # so that stations do not vie for one port
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("TEST_INFERENCE_CACHE", str(inference_cache := tmp_path_factory.mktemp("inference")))
        yield
    shutil.rmtree(inference_cache)


@pytest.fixture(autouse=True)
def state_home(tmp_path_factory, monkeypatch):
    """Where refused logins are remembered, by this test and the commands that it starts."""
    monkeypatch.setenv("XDG_STATE_HOME", str(folder := tmp_path_factory.mktemp("state")))
    return folder


@pytest.fixture
def virtual_clock(monkeypatch):
    """`core.clock.now` gives its `now`, which stands still until the test changes it."""
    virtual = SimpleNamespace(now=1780300800.0)
    monkeypatch.setattr(
        "riverlens.core.clock.time", SimpleNamespace(time=lambda: virtual.now, monotonic=lambda: virtual.now)
    )
    return virtual


@pytest.fixture(scope="session")
def data():
    if not (folder := os.environ.get("RIVERLENS_DATA")):
        pytest.skip("set RIVERLENS_DATA to the folder of real captures to run this")
    assert Path(folder).is_dir(), f"RIVERLENS_DATA is {folder}, which is not a folder"
    return Path(folder).resolve()


@pytest.fixture
def mosquitto(tmp_path):
    with Mosquitto(tmp_path) as broker:
        yield broker


@pytest.fixture(scope="session")
def one_ship():
    """2026-06-01T08:00:00Z. The ship is in view from about 9 s to 62 s."""
    return River.with_traffic(21, 1780300800.0, ["ais"], 45, first_abeam_s=34)


@pytest.fixture(scope="session")
def recording(tmp_path_factory, one_ship):
    folder = tmp_path_factory.mktemp("recording")
    save_river(one_ship, folder, width=960, fps=5)
    return folder
