#!/bin/sh
# Install the programs that some tests need, where that takes no password. Those tests are
# skipped, with the reason, where a program is absent.
set -u
missing=
for pair in espeak-ng:espeak-ng; do
    command -v "${pair%:*}" >/dev/null || missing="$missing ${pair#*:}"
done
[ -n "$missing" ] || exit 0

sudo=
[ "$(id -u)" = 0 ] || sudo="sudo -n"
# shellcheck disable=SC2086
{ $sudo apt-get update -qq && $sudo apt-get install -qq -y --no-install-recommends $missing; } \
    >/dev/null 2>&1 && exit 0
echo "Some tests will be skipped. To run them, install:$missing" >&2
[ -z "${CI:-}" ]
