# Each .deb holds its own part and names what it needs; a plugin's adds just that backend.
source "$(dirname "$0")/common.sh"

cpack --config "$build_dir/CPackConfig.cmake" -G DEB -B . >/dev/null
needs() { dpkg-deb --field "$1"_*.deb Depends; }
expect 'libssl3.*libstdc\+\+6|libstdc\+\+6.*libssl3' needs tenon
expect_no 'dnnl|vulkan|boost' needs tenon
expect '^tenon \(= ' needs tenon-dev
expect_no 'tenon' needs tenon-plugin-sdk
expect 'tenon \(>= ' needs tenon-plugin-portable

dpkg-deb --extract tenon_*.deb root
for library in boost cli11 flatbuffers fmt libstdc++ minizip protozero xxhash; do
  expect 'Copyright' cat "root/usr/share/doc/tenon/notices/$library.txt"
done
expect 'Apache License' cat root/usr/share/doc/tenon/notices/common-licenses/Apache-2.0
expect_no '"id"' root/usr/bin/tenon backends --json
for package in tenon-plugin-{portable,onednn,vulkan}_*.deb; do
  [[ -f $package ]] || continue
  id=${package#tenon-plugin-}
  id=${id%%_*}
  [[ $id != onednn ]] || expect libdnnl needs tenon-plugin-onednn
  [[ $id != vulkan ]] || expect libvulkan1 needs tenon-plugin-vulkan
  expect_no "\"id\": ?\"$id\"" root/usr/bin/tenon backends --json
  dpkg-deb --extract "$package" root
  expect "\"id\": ?\"$id\"" root/usr/bin/tenon backends --json
  expect 'Copyright' cat "root/usr/share/doc/tenon-plugin-$id"/notices/*.txt
done
expect_no 'bad_library' root/usr/bin/tenon backends --json
expect 'float32' root/usr/bin/tenon run root/usr/share/tenon/demo/digits.onnx --random-inputs
