# An application fetches Tenon from a git URL, with neither oneDNN nor Vulkan, and finds its plugins.
source "$(dirname "$0")/common.sh"

mkdir repository
cp -r "$source_dir"/{CMakeLists.txt,docs,host,manifests,packaging,plugin_sdk,plugins} repository
git -C repository init -q -b main
git -C repository add -A
git -C repository -c user.name=test -c user.email=test@example.invalid -c commit.gpgsign=false commit -qm snapshot

cp -r "$source_dir/tests/packaging/application" .
export CCACHE_BASEDIR=$work
cmake -S application -B build -G Ninja "-DTENON_URL=file://$work/repository" \
  -DTENON_PLUGIN_ONEDNN=OFF -DTENON_PLUGIN_VULKAN=OFF \
  -DCMAKE_UNITY_BUILD=ON -DCMAKE_UNITY_BUILD_BATCH_SIZE=0 >/dev/null
cmake --build build --target application
model=$source_dir/packaging/demo/digits.onnx
expect '^10 chances that sum to 1$' build/application "$model"
expect '^portable$' build/application "$model"
expect_no 'onednn|vulkan' build/application "$model"
