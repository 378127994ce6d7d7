#!/usr/bin/env bash
# The library's tests under ThreadSanitizer. The standard library is built with it too, or every
# lock would look like a race.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
source .ci/lib.sh

if [ ! -d "$(rustc --print sysroot)/lib/rustlib/src/rust/library" ]; then
    version=$(rustc -vV | sed -n 's/^release: //p')
    sources="$cache/rust-src-$version"
    [ -d "$sources" ] ||
        micromamba create --quiet --yes --no-deps --prefix "$sources" --channel conda-forge "rust-src=$version"
    export __CARGO_TESTS_ONLY_SRC_ROOT="$sources/lib/rustlib/src/rust/library"
fi

export RUSTC_BOOTSTRAP=1 RUSTFLAGS=-Zsanitizer=thread TSAN_OPTIONS=allocator_may_return_null=1
# One test exits without a shutdown, on purpose.
TSAN_OPTIONS+=:report_thread_leaks=0
# OpenCL implementations are not built with it either.
export KERNSTREAM_OPENCL_LIBRARY=none
cargo test -Zbuild-std --target "$(rustc -vV | sed -n 's/^host: //p')" --target-dir target/tsan \
    -p kernstream -p kernstream-conformance --lib \
    --test devices --test failures --test modules --test programs --test profile --test overhead "$@"
