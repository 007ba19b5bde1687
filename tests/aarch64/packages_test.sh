# The arm64 packages run a vendor's plugin and program, both made on x86-64 as docs/arm.md says.
source "$(dirname "$0")/../packaging/common.sh"

cpack --config "$build_dir/CPackConfig.cmake" -G DEB -B . >/dev/null
for package in tenon{,-plugin-{portable,onednn,vulkan}}_*_arm64.deb; do
  dpkg-deb --extract "$package" root
done
expect 'libc6.*libssl3.*libstdc\+\+6' dpkg-deb --field tenon_*.deb Depends
expect_no 'dnnl|vulkan' dpkg-deb --field tenon_*.deb Depends
expect 'libdnnl' dpkg-deb --field tenon-plugin-onednn_*.deb Depends
expect 'Apache' cat root/usr/share/doc/tenon-plugin-onednn/notices/highway.txt
expect_no "$build_dir" readelf -d root/usr/bin/tenon root/usr/lib/tenon/plugins/*.so

for component in host sdk portable; do
  cmake --install "$build_dir/.." --component $component --prefix here >/dev/null
done
PATH=$work/here/bin:$PATH
expect 'digits.tenon' follow arm.md 'A plugin and a program for Arm'
tenon run here/share/tenon/demo/digits.onnx --input image=device/digits.npy --output-dir x86 >/dev/null

tenon() { qemu-aarch64 -L "$build_dir/sysroot" "$work/root/usr/bin/tenon" "$@"; }
export -f tenon
export build_dir work
expect 'conv 1.0.0' follow arm.md 'On the device'

same_answer() {
  paste <(tail -c 320 "$1" | od -An -v -f -w4) <(tail -c 320 "$2" | od -An -v -f -w4) |
    awk '($1 - $2) ^ 2 < 1e-8 {++near} END {print near " of " NR}'
}
for isolation in none process; do
  sed "s/\"never\"/\"never\", \"isolation\": \"$isolation\"/" device/deploy.json >device/each.json
  tenon run device/digits.tenon --config device/each.json --input image=device/digits.npy \
    --output-dir "$isolation" >/dev/null
  expect '^80 of 80$' same_answer x86/output_0.npy "$isolation/output_0.npy"
done

# What was not compiled ahead cannot be compiled there.
expect 'no stored blob' bash -c \
  '! tenon run here/share/tenon/demo/digits.onnx --config device/deploy.json --random-inputs 2>&1'
expect 'conv .*bad_library' tenon backends --plugin-dir build-here/plugin
