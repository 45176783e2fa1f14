#!/bin/sh
# Make a virtual environment with asr-server's dependencies and the vLLM build for this machine.
#
#   scripts/install.sh FOLDER [more arguments for `uv pip install`]
#
# TARGET=cpu or TARGET=cuda chooses the build, and FOLDER/.target remembers it for the next time.
# PYTHON names the interpreter.
set -eu
venv=$1
shift
scripts=$(dirname "$0")
pins=$scripts/../requirements

python=${PYTHON:-$(command -v python3.11 || echo python3)}
"$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))' ||
    { echo "Python 3.11 or later is needed. Name one with PYTHON=..." >&2; exit 1; }

installed=$(cat "$venv/.target" 2>/dev/null || true)
target=$("$python" "$scripts/choose_target.py" "${TARGET:-$installed}")
echo "Installing into $venv for the target $target. The first time, this takes minutes and 8 GB."

if [ ! -x "$venv/bin/uv" ]; then
    "$python" -m venv "$venv" ||
        { echo "Python's venv module failed. On Debian: apt install python3-venv" >&2; exit 1; }
    "$venv/bin/python" -m pip install --quiet --disable-pip-version-check uv
fi
export VIRTUAL_ENV="$venv"
rm -f "$venv/.installed"  # so that make repeats an install that is cut off
echo "$target" > "$venv/.target"

if [ "$target" = none ]; then
    set -- --constraint "$pins/cpu.txt" "$@"
else
    # Both builds own the `vllm` folder, so whatever only the other one needs must go first.
    # shellcheck disable=SC2046
    "$venv/bin/uv" pip uninstall --quiet $(cut -d= -f1 "$pins/cpu.txt" "$pins/cuda.txt" \
        "$pins/$target.txt" | grep -v '^#' | sort | uniq -u)
    set -- --requirement "$pins/$target.in" --constraint "$pins/$target.txt" "$@"
fi
# Without compiled bytecode the first start takes minutes.
"$venv/bin/uv" pip install --quiet --compile-bytecode --override "$pins/overrides.txt" "$@"
# The second speaker model. Only its weights are used, and its dependencies need a compiler.
"$venv/bin/uv" pip install --quiet --no-deps resemblyzer==0.1.4
