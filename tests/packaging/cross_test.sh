# The short part of `./build.sh test-aarch64`, which needs no build of the host for Arm.
source "$(dirname "$0")/common.sh"

cmake -S "$source_dir/plugin_sdk/examples/conv" -B build -G Ninja -DCMAKE_CXX_FLAGS='-Wall -Werror' \
  --toolchain "$build_dir/lib/cmake/TenonPluginSDK/aarch64-linux-gnu.cmake" >/dev/null
cmake --build build >/dev/null
expect 'AArch64' readelf -h build/plugin/libtenon_conv.so
expect 'conv .*bad_library' "$build_dir/bin/tenon" backends --plugin-dir build/plugin

# The code that only Arm has. Highway's and fmt's headers are the same on every machine.
cd "$source_dir"
check=(aarch64-linux-gnu-g++ -fsyntax-only -Wall -Wextra -Wshadow -Werror -Iplugin_sdk/include)
"${check[@]}" -std=c++20 -Ihost/include -Ihost/src host/src/platform/cpu_features.cpp
if [[ -f $build_dir/lib/tenon/plugins/onednn.json ]]; then
  "${check[@]}" -std=c++17 -fopenmp -Iplugins/onednn/src plugins/onednn/src/{kernels,decoder}/kernels.cpp
fi
