"""The checks of `riverlens selftest`, on each GPU backend that this machine has."""

import pytest

from riverlens.core.site import Models
from riverlens.inference import gpu
from riverlens.sim.selftest.context import CheckContext
from riverlens.sim.selftest.runner import CHECKS

pytestmark = pytest.mark.gpu


@pytest.fixture(scope="module", params=gpu.TITLES)
def context(request, tmp_path_factory):
    if problem := gpu.problem(request.param):
        pytest.skip(problem)
    return CheckContext(Models(backend=request.param), tmp_path_factory.mktemp("selftest"))


@pytest.mark.parametrize("name", CHECKS)
def test_selftest_check_passes(context, name):
    result = CHECKS[name](context)
    assert result.status == "ok", result.message
