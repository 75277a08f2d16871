#!/bin/sh
# Usage: create-venv.sh VENV
# Creates the virtual environment with the newest supported Python, unless it already has a supported one.
# $PYTHON selects the interpreter. A Jetson uses JetPack's own, because its TensorRT is built for no other.
set -eu
venv=$1
scripts_directory=$(dirname "$0")
jetson_release_file=${JETSON_RELEASE_FILE:-/etc/nv_tegra_release}
min_minor=12
# The newest release for which every dependency has a wheel.
max_minor=$(cut -d . -f 2 "$scripts_directory/../.python-version")

is_supported() {
    "$1" -c "
import sys, sysconfig
has_wheels = sys.implementation.name == 'cpython' and sys.maxsize > 2**32 and not sysconfig.get_config_var('Py_GIL_DISABLED')
sys.exit(not (has_wheels and (3, $min_minor) <= sys.version_info[:2] <= (3, $max_minor)))" >/dev/null 2>&1
}

list_candidates() {
    minor=$max_minor
    while [ "$minor" -ge "$min_minor" ]; do
        # pyenv's shims run only its selected version, and uv's interpreters need not be on the PATH.
        printf '%s\n' "python3.$minor" "${PYENV_ROOT:-${HOME:-}/.pyenv}/versions/3.$minor"*/bin/python3
        uv python find --system "3.$minor" 2>/dev/null || true
        minor=$((minor - 1))
    done
    echo python3
}

find_interpreter() {
    list_candidates | while read -r candidate; do
        if is_supported "$candidate"; then
            echo "$candidate"
            break
        fi
    done
}

if is_supported "$venv/bin/python" && [ -x "$venv/bin/pip" ]; then
    exit 0
fi

options=
if [ -e "$jetson_release_file" ]; then
    options=--system-site-packages
fi
if [ -n "${PYTHON:-}" ]; then
    interpreter=$PYTHON
    advice="PYTHON=$PYTHON is not such an interpreter. Name another, or leave PYTHON unset."
elif [ -e "$jetson_release_file" ]; then
    interpreter=/usr/bin/python3
    advice="This JetPack has $($interpreter --version 2>&1). Upgrade to JetPack 7.2; see docs/install-jetson.md."
else
    interpreter=$(find_interpreter)
    advice="None was found. Install one, then run make again:
    uv python install 3.$max_minor    (or: pyenv install 3.$max_minor, or your distribution's python3.$max_minor package)
To use one that is not on the PATH, run: make PYTHON=/path/to/python3.$max_minor"
fi
if ! is_supported "$interpreter"; then
    echo "riverlens needs 64-bit CPython 3.$min_minor to 3.$max_minor, for which its libraries have wheels. $advice" >&2
    exit 2
fi

# --clear deletes the directory's contents.
if [ -e "$venv/pyvenv.cfg" ]; then
    options="$options --clear"
fi
echo "Creating $venv with $("$interpreter" --version)."
if ! "$interpreter" -c 'import ensurepip' 2>/dev/null; then
    sh "$scripts_directory/system-packages.sh" "python$("$interpreter" -c 'import sys; print("%d.%d" % sys.version_info[:2])')-venv"
fi
# shellcheck disable=SC2086
"$interpreter" -m venv $options "$venv"
