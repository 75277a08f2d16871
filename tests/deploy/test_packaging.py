"""The package as users install it: from a wheel, and from a git URL."""

import json
import os
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from tests.servers import rows_of

ROOT = Path(__file__).parents[2]
PACKAGE_SOURCES = "pyproject.toml", "README.md"
MAX_INSTALLED_BYTES = 30e6


def run_command(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    assert result.returncode == 0, result.stderr
    return result


def install_package(requirement, target_directory):
    options = "--no-deps", "--no-index", "--no-build-isolation", "--no-compile", "--no-cache-dir"
    run_command(sys.executable, "-m", "pip", "install", *options, "--target", target_directory, requirement)
    return target_directory


def read_package_files(parent_directory):
    paths = (parent_directory / "riverlens").rglob("*")
    files = (path for path in paths if path.is_file() and path.suffix != ".pyc")
    return {path.relative_to(parent_directory): path.read_bytes() for path in files}


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    directory = tmp_path_factory.mktemp("repository")
    shutil.copytree(ROOT / "riverlens", directory / "riverlens", ignore=shutil.ignore_patterns("__pycache__"))
    for name in *PACKAGE_SOURCES, ".gitignore":
        shutil.copy(ROOT / name, directory)
    git = "git", "-C", directory, "-c", "user.name=test", "-c", "user.email=test@localhost"
    run_command(*git, "init")
    run_command(*git, "add", ".")
    run_command(*git, "commit", "--no-gpg-sign", "--message", "Add the package")
    return directory


@pytest.fixture(scope="module")
def wheel_installation(repository, tmp_path_factory):
    directory = tmp_path_factory.mktemp("wheel")
    run_command(sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", directory, repository)
    return install_package(next(directory.glob("*.whl")), directory / "installed")


def run_installed(installation, working_directory, *arguments):
    """Run the installed `riverlens` script, with `torch` made unimportable."""
    (installation / "torch.py").write_text("raise ImportError('torch is not installed')")
    environment = os.environ | {"PYTHONPATH": str(installation)}
    return run_command(installation / "bin/riverlens", *arguments, cwd=working_directory, env=environment)


def test_a_wheel_and_a_git_url_both_install_every_file(repository, wheel_installation, tmp_path):
    expected = read_package_files(repository)
    assert read_package_files(wheel_installation) == expected
    assert read_package_files(install_package(f"git+file://{repository}", tmp_path)) == expected
    assert sum(map(len, expected.values())) < MAX_INSTALLED_BYTES


def test_version_prints_the_project_version(wheel_installation, tmp_path):
    expected = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    assert run_installed(wheel_installation, tmp_path, "--version").stdout == f"riverlens {expected}\n"


def test_a_wheel_runs_the_demo_outside_the_checkout_without_torch(wheel_installation, tmp_path):
    result = run_installed(wheel_installation, tmp_path, "demo", "--json")

    ended = [item for item in map(json.loads, result.stdout.splitlines()) if item["event"] == "passage.ended"]
    assert [(item["ais"], item["identity"]["source"]) for item in ended] == [("linked", "ais")] * 4 + [
        ("silent", "none"),
        ("silent", "appearance"),
    ]
    assert ended[-1]["identity"]["vessel"] in [item["identity"]["vessel"] for item in ended[:4]]
    assert "0 wrong names" in result.stderr
    assert "The page is at http://127.0.0.1:" in result.stderr
    assert str(tmp_path / "riverlens-demo/data/images") in result.stderr
    assert len(rows_of("passages", tmp_path / "riverlens-demo/site.toml", "--ais", "silent")) == 2
