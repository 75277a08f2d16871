"""Runs `riverlens` commands in the test's own process, which saves the import time of a subprocess."""

import json

import pytest
from typer.testing import CliRunner

from riverlens.cli.main import app
from riverlens.core.errors import RiverlensError
from tests.inference_cache import cache_inference


def run_command(*arguments):
    """Return the command's standard output. Bad input raises `RiverlensError`, which `main` turns into status 2."""
    with cache_inference():
        result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def run_json_command(*arguments):
    """Run the command with `--json` and return its parsed lines."""
    return [json.loads(line) for line in run_command(*arguments, "--json").splitlines()]


def get_error_message(*arguments):
    """Return the message with which the command rejects its input."""
    with pytest.raises(RiverlensError) as raised:
        run_command(*arguments)
    return str(raised.value)
