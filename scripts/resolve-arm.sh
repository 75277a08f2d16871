#!/bin/sh
# Checks that each pinned dependency has a wheel for JetPack 7's Python and glibc. It needs uv and the network.
set -eu
cd "$(dirname "$0")/.."
# onvif-zeep is pure Python, and published only as source.
pins=$("${UV:-uv}" pip compile --quiet --no-header --no-annotate --python-version 3.12 \
    --python-platform aarch64-manylinux_2_39 --only-binary :all: --no-binary onvif-zeep \
    pyproject.toml --extra gpu --extra hub --constraint constraints.txt)
echo "JetPack 7 (Python 3.12, glibc 2.39): $(echo "$pins" | wc -l) packages"
