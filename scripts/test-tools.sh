#!/bin/sh
# Install the programs that some tests need, where that takes no password. Those tests are
# skipped, with the reason, where a program is absent. With CI set, that is an error.
set -u
tools=$(cd "$(dirname "$0")/.." && pwd)/.venv-tools
PATH=$tools/bin:$PATH

absent() {
    for program in "$@"; do command -v "$program" >/dev/null || printf ' %s' "$program"; done
}

if [ -n "$(absent espeak-ng chromium promtool)" ]; then
    sudo=
    [ "$(id -u)" = 0 ] || sudo="sudo -n"
    # shellcheck disable=SC2046
    { $sudo apt-get update -qq
      $sudo apt-get install -qq -y --no-install-recommends $(absent espeak-ng chromium); } \
        >/dev/null 2>&1
fi
if [ -n "$(absent docker-compose)" ] && command -v micromamba >/dev/null; then
    micromamba create --quiet --yes --prefix "$tools" --override-channels --channel conda-forge \
        docker-compose >/dev/null
fi
# Unpacked, not installed: the package would start a Prometheus server.
if [ -n "$(absent promtool)" ] && mkdir -p "$tools/bin"; then
    (cd "$tools" && apt-get download -qq prometheus && dpkg-deb -x prometheus_*.deb unpacked &&
        mv unpacked/usr/bin/promtool bin/; rm -rf unpacked prometheus_*.deb) >/dev/null 2>&1
fi

missing=$(absent espeak-ng chromium docker-compose promtool)
[ -n "$missing" ] || exit 0
echo "Some tests will be skipped. To run them, install:$missing" >&2
[ -z "${CI:-}" ]
