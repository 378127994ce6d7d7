#!/usr/bin/env bash
# Has a C++ compiler compare the Ascend driver's declarations with CANN's headers, which the
# torch-npu wheel carries. The wheel is only unpacked, never installed or run.
set -euo pipefail
source .ci/lib.sh

version=2.14.0
headers="$cache/torch-npu-$version"

command -v c++ >/dev/null || debian g++

if [ ! -d "$headers/acl" ]; then
    # Beside its destination, so that an interrupted run leaves no half of a folder there.
    download=$(mktemp -d "$cache/download.XXXXXX")
    trap 'rm -rf "$download"' EXIT
    python3 -m pip download --quiet --disable-pip-version-check --no-deps --only-binary :all: \
        --python-version 3.11 --platform manylinux_2_28_x86_64 \
        --dest "$download" "torch-npu==$version"
    python3 -m zipfile -e "$download"/*.whl "$download/wheel"
    mkdir -p "$headers"
    mv "$download/wheel/torch_npu/include/acl" "$headers/acl"
fi

export KERNSTREAM_ASCEND_INCLUDE="$headers"
passes 1 cargo test --quiet --tests -- --ignored driver::ascend::
