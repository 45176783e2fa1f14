#!/bin/sh
# Print the versions that a target resolves to. Nothing is installed.
#
#   scripts/pins.sh UV TARGET [more arguments for `uv pip compile`]
set -eu
uv=$1 target=$2
shift 2
cd "$(dirname "$0")/.."
if [ "$target" = light ]; then  # for every platform, at the versions that the tests run with
    set -- light/pyproject.toml --universal --constraint requirements/cpu.txt "$@"
else
    set -- pyproject.toml "requirements/$target.in" --extra dev \
        --override requirements/overrides.txt --python-platform x86_64-manylinux_2_35 "$@"
fi
exec "$uv" pip compile --no-annotate --no-header "$@"
