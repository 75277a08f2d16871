"""Interpreter selection by scripts/create-venv.sh, with stub interpreters that report a chosen version."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

SCRIPT = Path(__file__).parents[2] / "scripts/create-venv.sh"
STUB = """#!{python} -S
import pathlib, shutil, sys
sys.version_info = (3, {minor}, 0)
if sys.argv[1] == "-c":
    exec(sys.argv[2])
elif sys.argv[1] == "-m":
    venv = pathlib.Path(sys.argv[-1])
    if "--clear" in sys.argv:
        shutil.rmtree(venv)
    (venv / "bin").mkdir(parents=True)
    (venv / "pyvenv.cfg").write_text(" ".join(["3.{minor}", *sys.argv[3:-1]]))
    for name in "python", "pip":
        shutil.copy(sys.argv[0], venv / "bin" / name)
"""


@pytest.fixture
def machine(tmp_path):
    (tmp_path / "bin").mkdir()
    for program in "sh", "cut", "dirname":
        (tmp_path / "bin" / program).symlink_to(shutil.which(program))
    return tmp_path


def install_interpreter(path, minor):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(STUB.format(python=sys.executable, minor=minor))
    path.chmod(0o755)
    return path


def create_venv(machine, **variables):
    environment = {"PATH": str(machine / "bin"), "HOME": machine, "JETSON_RELEASE_FILE": machine / "tegra", **variables}
    command = ["sh", SCRIPT, machine / "venv"]
    return subprocess.run(command, env=environment, capture_output=True, text=True, check=False)


def read_config(machine):
    return (machine / "venv/pyvenv.cfg").read_text()


@pytest.mark.parametrize(
    ("interpreters", "expected"),
    [
        ({"bin/python3": 15, "bin/python3.14": 14, "bin/python3.12": 12}, "3.14"),
        ({"bin/python3": 12}, "3.12"),
        ({"bin/python3": 15, "bin/python3.13": 15, ".pyenv/versions/3.13.2/bin/python3": 13}, "3.13"),
    ],
)
def test_the_newest_supported_interpreter_is_selected(machine, interpreters, expected):
    for path, minor in interpreters.items():
        install_interpreter(machine / path, minor)
    assert create_venv(machine).returncode == 0
    assert read_config(machine) == expected


@pytest.mark.parametrize("minor", [11, 15])
def test_without_a_supported_interpreter_the_error_says_how_to_install_one(machine, minor):
    install_interpreter(machine / "bin/python3", minor)
    result = create_venv(machine)
    assert result.returncode == 2
    assert "3.12 to 3.14" in result.stderr
    assert "uv python install 3.14" in result.stderr
    assert not (machine / "venv").exists()


def test_an_unsupported_explicit_interpreter_is_rejected(machine):
    install_interpreter(machine / "bin/python3.14", 14)
    interpreter = install_interpreter(machine / "bin/python3", 15)
    result = create_venv(machine, PYTHON=interpreter)
    assert result.returncode == 2
    assert f"PYTHON={interpreter}" in result.stderr


def test_an_unsupported_environment_is_replaced_only_when_a_replacement_exists(machine):
    install_interpreter(machine / "venv/bin/python", 11)
    (machine / "venv/pyvenv.cfg").write_text("3.11")
    assert create_venv(machine).returncode == 2
    assert read_config(machine) == "3.11"

    install_interpreter(machine / "bin/python3.12", 12)
    assert create_venv(machine).returncode == 0
    assert read_config(machine) == "3.12 --clear"

    install_interpreter(machine / "bin/python3.14", 14)
    assert create_venv(machine).returncode == 0
    assert read_config(machine) == "3.12 --clear"


def test_a_jetson_environment_includes_the_system_packages(machine):
    (machine / "tegra").touch()
    assert create_venv(machine, PYTHON=install_interpreter(machine / "bin/python3", 12)).returncode == 0
    assert read_config(machine) == "3.12 --system-site-packages"
