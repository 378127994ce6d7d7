#!/usr/bin/env bash
# A crate outside the workspace model-checks its own code: loom finds its race, and passes its fix.
# The runtime's own models are part of `cargo test`.
set -euo pipefail
source .ci/lib.sh

cd examples/loom-user
# The versions that the workspace has already fetched.
cp ../../Cargo.lock .
cargo fmt --check
RUSTFLAGS="--cfg kernstream_loom" passes 2 cargo test --test models
