#!/bin/sh
# Builds the plugin and checks it. It needs CMake, a C++ compiler and `tenon` on the PATH.
# Arguments go to the check, which leaves any failing case in build/failed-cases.
set -eu
cd "$(dirname "$0")"
cmake -S . -B build
cmake --build build --parallel
tenon plugin check build/plugin/acme.json --save-dir build/failed-cases "$@"
