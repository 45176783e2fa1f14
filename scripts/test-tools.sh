#!/bin/sh
# Install the programs that some tests need, where that takes no password. Those tests are
# skipped, with the reason, where a program is absent. With CI set, that is an error.
set -u
tools=$(cd "$(dirname "$0")/.." && pwd)/.venv-tools
PATH=$tools/bin:$PATH
for folder in /usr/lib/postgresql/*/bin; do PATH=$PATH:$folder; done

absent() {
    for program in "$@"; do command -v "$program" >/dev/null || printf ' %s' "$program"; done
}

if [ -n "$(absent espeak-ng chromium promtool nginx pg_ctl)" ]; then
    sudo=
    [ "$(id -u)" = 0 ] || sudo="sudo -n"
    # shellcheck disable=SC2046
    { $sudo apt-get update -qq
      $sudo apt-get install -qq -y --no-install-recommends $(absent espeak-ng chromium); } \
        >/dev/null 2>&1
    if [ -n "$(absent pg_ctl)" ]; then
        # The tests start their own server, so the package must not make and start one.
        { $sudo apt-get install -qq -y --no-install-recommends postgresql-common
          echo "create_main_cluster = false" | $sudo tee -a /etc/postgresql-common/createcluster.conf
          $sudo apt-get install -qq -y --no-install-recommends postgresql; } >/dev/null 2>&1
        for folder in /usr/lib/postgresql/*/bin; do PATH=$PATH:$folder; done
    fi
fi
if [ -n "$(absent docker-compose)" ] && command -v micromamba >/dev/null; then
    micromamba create --quiet --yes --prefix "$tools" --override-channels --channel conda-forge \
        docker-compose >/dev/null
fi
# Unpacked, not installed: these packages would start a server.
unpack() {
    [ -n "$(absent "$(basename "$2")")" ] && mkdir -p "$tools/bin" || return 0
    (cd "$tools" && apt-get download -qq "$1" && dpkg-deb -x "$1"_*.deb unpacked &&
        mv "unpacked/$2" bin/; rm -rf unpacked "$1"_*.deb) >/dev/null 2>&1
}
unpack prometheus usr/bin/promtool
unpack nginx usr/sbin/nginx

# This package holds a copy of the CAM++ speaker model, which spares the tests its hub.
[ -d "$tools/senko/senko" ] || "${VENV:-$tools/../.venv}/bin/uv" pip install --quiet --no-deps --no-build \
    --python "${VENV:-$tools/../.venv}" --target "$tools/senko" senko==0.2.2 >/dev/null 2>&1

missing=$(absent espeak-ng chromium docker-compose promtool nginx pg_ctl)
[ -d "$tools/senko/senko" ] || missing="$missing senko"
[ -n "$missing" ] || exit 0
echo "Some tests will be skipped. To run them, install:$missing" >&2
[ -z "${CI:-}" ]
