# Admission and the choice of kernels follow the CPU: one of ARMv8.0, and one with dot products.
source "$(dirname "$0")/../packaging/common.sh"

on() { qemu-aarch64 -cpu "$1" -L "$build_dir/sysroot" "$build_dir/bin/tenon" "${@:2}"; }

mkdir plugins
for feature in neon asimd asimddp dotprod sve avx2; do
  cat >"plugins/$feature.json" <<END
{"manifest_version": 1, "id": "$feature", "version": "1.0.0", "abi": 1,
 "library": "$build_dir/fixtures/conv/libtenon_conv.so",
 "requires": {"arch": ["aarch64"], "cpu_features": ["$feature"]}}
END
done
admitted() { on "$1" backends --plugin-dir plugins | awk '$3 == "available" {print $1}' | sort | xargs; }
expect '^asimd neon onednn portable$' admitted cortex-a53
expect '^asimd asimddp dotprod neon onednn portable$' admitted neoverse-n1
expect '^asimd asimddp dotprod neon onednn portable sve$' admitted max

expect 'NEON kernels$' on cortex-a53 backends
expect 'NEON kernels with dot products$' on neoverse-n1 backends

# An instruction that the older CPU lacks would end these with SIGILL.
qemu-aarch64 -cpu cortex-a53 -L "$build_dir/sysroot" "$build_dir/bin/onednn_tests" --gtest_brief=1 \
  --gtest_filter='Bytes.*:BlockProduct.*:IntegerProduct.*:Quantization.*'

model=$source_dir/packaging/demo/digits.onnx
on neoverse-n1 run "$model" --random-inputs --use onednn --set onednn.convolutions=onednn \
  --trace trace.json >/dev/null
expect 'convolution|winograd' cat trace.json
expect_no 'dnnl_' cat trace.json
