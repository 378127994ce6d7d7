#!/usr/bin/env bash
# The CUDA and HIP drivers against the vendors' real headers, libraries and compilers.
# No GPU is needed. The simulated devices run in plain `cargo test`.
set -euo pipefail

cache="${XDG_CACHE_HOME:-$HOME/.cache}/kernstream-ci"
toolkit="$cache/cuda-13.5"
runtimes="$cache/gpu-runtimes-595-6.3"

debian=(g++ libamdhip64-dev clang-tools-15)
if ! dpkg -s "${debian[@]}" >/dev/null 2>&1; then
    sudo=$([ "$(id -u)" = 0 ] || echo sudo)
    $sudo apt-get update -qq
    $sudo env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "${debian[@]}"
fi
if [ ! -e "$toolkit/installed" ]; then
    python3 -m pip install --quiet --no-deps --upgrade --target "$toolkit" \
        'nvidia-cuda-runtime==13.5.*' 'nvidia-cuda-nvrtc==13.5.*' 'nvidia-cuda-nvcc==13.5.*'
    touch "$toolkit/installed"
fi
if [ ! -e "$runtimes/installed" ]; then
    rm -rf "$runtimes"
    micromamba create --quiet --yes --prefix "$runtimes" --channel conda-forge \
        cuda-compat-impl=595 hip-runtime-amd=6.3
    touch "$runtimes/installed"
fi

export CUDA_TOOLKIT="$toolkit/nvidia/cu13"
export OFFLOAD_BUNDLER=clang-offload-bundler-15
export KERNSTREAM_CUDA_LIBRARY="$runtimes/cuda-compat/libcuda.so.1"
export KERNSTREAM_NVRTC_LIBRARY="$CUDA_TOOLKIT/lib/libnvrtc.so.13"

cargo test --lib -- --ignored driver::declare driver::cuda

# Debian's HIP 5, found as a user's would be. Then HIP 6, whose own libstdc++ must load first.
cargo test --lib -- --ignored driver::hip::tests::real_libraries

export KERNSTREAM_HIP_LIBRARY="$runtimes/lib/libamdhip64.so.6"
export KERNSTREAM_HIPRTC_LIBRARY="$runtimes/lib/libhiprtc.so.6"
cargo test --lib -- --ignored driver::hip
