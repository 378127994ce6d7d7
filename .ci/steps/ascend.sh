#!/usr/bin/env bash
# Has a C++ compiler compare the Ascend driver's declarations with CANN's headers, which the
# torch-npu wheel carries. The wheel is only unpacked, never installed or run.
set -euo pipefail

version=2.14.0
cache="${XDG_CACHE_HOME:-$HOME/.cache}/kernstream-ci/torch-npu-$version"

if ! command -v c++ >/dev/null; then
    sudo=$([ "$(id -u)" = 0 ] || echo sudo)
    $sudo apt-get update -qq
    $sudo apt-get install -y -qq g++
fi

if [ ! -d "$cache/acl" ]; then
    download=$(mktemp -d)
    trap 'rm -rf "$download"' EXIT
    python3 -m pip download --quiet --no-deps --only-binary :all: --python-version 3.11 \
        --platform manylinux_2_28_x86_64 --dest "$download" "torch-npu==$version"
    python3 -m zipfile -e "$download"/*.whl "$download/wheel"
    mkdir -p "$cache"
    mv "$download/wheel/torch_npu/include/acl" "$cache/acl"
fi

test=driver::ascend::ffi::tests::declarations_match_the_header
# The grep fails the step if the test is renamed and nothing runs.
KERNSTREAM_ASCEND_INCLUDE="$cache" cargo test --lib -- --ignored --exact "$test" |
    tee /dev/fd/2 | grep '^test result: ok. 1 passed' >/dev/null
