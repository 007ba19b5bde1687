# The archive, unpacked and moved, serves an operator, an application and a vendor.
source "$(dirname "$0")/common.sh"

cpack --config "$build_dir/CPackConfig.cmake" -G TGZ -B made >/dev/null
tar -xf made/tenon-*.tar.gz
rm -r made
mv tenon-* "moved here"
prefix="$work/moved here"
PATH="$prefix/bin:$PATH"
model=$prefix/share/tenon/demo/digits.onnx

expect 'float32' tenon run "$model" --input "image=$prefix/share/tenon/demo/digits.npy"
expect '"sha256"' cat "$prefix/lib/tenon/plugins/portable.json"
expect '^tenon [0-9]+\.[0-9]+\.[0-9]+$' tenon --version
expect 'SONAME.*libtenon\.so\.[0-9]' readelf -d "$prefix/lib/libtenon.so"
expect_no 'dnnl|vulkan' ldd "$prefix/bin/tenon" "$prefix/lib/libtenon.so"
expect_no "$build_dir" readelf -d "$prefix/bin/tenon" "$prefix"/lib/*.so "$prefix"/lib/tenon/plugins/*.so

# libtenon exports only what its headers declare.
for name in $(nm -DC --defined-only "$prefix/lib/libtenon.so" | cut -c20- |
  sed -E 's/^(typeinfo (name )?|vtable )for //; s/^tenon::(\w+).*/\1/' | sort -u); do
  expect . grep -rhE "TENON_API .*\b$name\b" "$prefix/include"
done

complete_last() {
  source "$prefix/share/bash-completion/completions/tenon"
  COMP_WORDS=("$@") COMP_CWORD=$(($# - 1))
  _tenon tenon
  echo "${COMPREPLY[@]}"
}
expect '^explain$' complete_last tenon ex
expect '^check new sdk-dir$' complete_last tenon plugin ''
expect '^--output-dir --output-format$' complete_last tenon run model.onnx --outp
expect '^x,portable$' complete_last tenon run --use x,po

cp -r "$source_dir/tests/packaging/application" .
cmake -S application -B application/build -G Ninja "-DCMAKE_PREFIX_PATH=$prefix" >/dev/null
cmake --build application/build >/dev/null
expect '^10 chances that sum to 1$' application/build/application "$model"
flags=$(PKG_CONFIG_PATH=$prefix/lib/pkgconfig pkg-config --cflags --libs tenon)
eval "c++ application/build/CMakeFiles/application.dir/main.cpp.o -o by-pkg-config $flags"
expect '^portable$' env "LD_LIBRARY_PATH=$prefix/lib" ./by-pkg-config "$model"

# The tutorial, word for word. It ends with the plugin dropped into the installation.
sed -n '/^```sh$/,/^```$/{/^```/!p}' "$source_dir/docs/writing-a-backend.md" >tutorial.sh
expect 'acme' bash -e tutorial.sh
rm -r acme
expect '^acme$' application/build/application "$model"
expect '"backend": ?"acme"' tenon explain "$model" --json

# What `plugin new` prints works too: with Clang, under another id, against a build folder.
"$build_dir/bin/tenon" plugin new my-npu --dir "my npu" | sed -n 's/^  //p' >next.sh
expect 'my-npu .*available' env CMAKE_GENERATOR=Ninja "CXX=$(command -v clang++-14 || command -v clang++)" bash -e next.sh
