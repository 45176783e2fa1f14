#!/bin/sh
# Print the versions that a target resolves to. Nothing is installed.
#
#   scripts/pins.sh UV TARGET [more arguments for `uv pip compile`]
set -eu
uv=$1 target=$2
shift 2
cd "$(dirname "$0")/.."
exec "$uv" pip compile pyproject.toml "requirements/$target.in" --extra dev --no-annotate \
    --no-header --override requirements/overrides.txt --python-platform x86_64-manylinux_2_35 "$@"
