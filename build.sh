#!/usr/bin/env bash
# Installs what is missing, builds Tenon in build/, and runs one job. `./build.sh help` lists them.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")"
# Libraries that the tests load would otherwise report their use.
export ORT_DISABLE_TELEMETRY=1 HF_HUB_DISABLE_TELEMETRY=1

say() { printf '\n== %s\n' "$*" >&2; }
fail() {
  printf 'build.sh: %s\n' "$*" >&2
  exit 1
}

is_installed() { [[ $(dpkg-query -W -f ' ${db:Status-Status}' "$1" 2>/dev/null) == *' installed'* ]]; }
is_offered() { [[ -n $(apt-cache madison "$1" 2>/dev/null) ]]; }

# first_that TEST "A | B": prints the first alternative that passes the test.
first_that() {
  local package
  for package in ${2//|/ }; do
    if "$1" "$package"; then
      echo "$package"
      return 0
    fi
  done
  return 1
}

# install_packages LIST...: what packaging/deps/LIST.txt names and this machine lacks.
install_packages() {
  local list line wanted=() missing=() chosen=() as_root=()
  for list in "$@"; do
    [[ -f packaging/deps/$list.txt ]] || fail "there is no list packaging/deps/$list.txt"
    mapfile -t -O "${#wanted[@]}" wanted < <(sed -E 's/\s*#.*//; /^\s*$/d' "packaging/deps/$list.txt")
  done
  if ! command -v apt-get >/dev/null; then
    say "There is no apt here. Install what Debian calls:"
    printf '  %s\n' "${wanted[@]}" >&2
    return
  fi
  for line in "${wanted[@]}"; do
    first_that is_installed "$line" >/dev/null || missing+=("$line")
  done
  ((${#missing[@]})) || return 0

  say "Installing ${missing[*]}"
  if ((EUID != 0)); then
    command -v sudo >/dev/null || fail "there is no sudo; as root, run: $PWD/build.sh deps $*"
    as_root=(sudo)
  fi
  "${as_root[@]}" apt-get update -qq || say "apt-get update failed; trying the lists already here"
  for line in "${missing[@]}"; do
    chosen+=("$(first_that is_offered "$line" || echo "${line%% *}")")
  done
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -y -qq --no-install-recommends -o DPkg::Lock::Timeout=300 "${chosen[@]}"
}

# configure_tenon [--preset NAME] [CMAKE_ARGUMENT...]: by default the release preset, in build/.
configure_tenon() {
  local extra
  read -r -a extra <<<"${TENON_CMAKE_ARGS:-}"
  [[ ${1:-} == --preset ]] || set -- --preset release -DTENON_BUILD_TESTS=OFF "$@"
  cmake --log-level=WARNING "$@" "${extra[@]}" >/dev/null
}

# build_tenon [CMAKE_ARGUMENT...]: configures the release preset and builds everything.
build_tenon() {
  say "Building"
  configure_tenon "$@"
  cmake --build build --parallel "$(nproc)"
}

# install_with_uv ARGUMENT...: much quicker than pip, whose index it is given.
install_with_uv() {
  local index=${PIP_INDEX_URL:-$("$python" -m pip config get global.index-url 2>/dev/null)}
  "$python" -m pip install --quiet uv &&
    "$python" -m uv pip install --quiet --system-certs ${index:+--default-index "$index"} "$@"
}

# use_python NAME REQUIREMENTS...: sets $python to TENON_PYTHON, or to an environment under build/.
use_python() {
  local venv=$PWD/build/venv/$1 file arguments=()
  shift
  python=${TENON_PYTHON:-$venv/bin/python}
  if [[ -n ${TENON_PYTHON:-} ]] || cat "$@" | cmp -s - "$venv/installed.txt"; then return; fi
  say "Installing the Python packages of $*"
  python3 -m venv "$venv"
  for file in "$@"; do arguments+=(-r "$file"); done
  install_with_uv "${arguments[@]}" || "$python" -m pip install --quiet "${arguments[@]}"
  cat "$@" >"$venv/installed.txt"
}

# use_package NAME REQUIREMENTS...: as use_python, with this build's Python package on the path.
use_package() {
  install_packages build python
  build_tenon
  use_python "$@"
  say "Installing Tenon's package in build/package"
  rm -rf build/package
  TENON_PREBUILT=$PWD/build "$python" -m pip install --quiet --no-deps --target build/package .
  export PYTHONPATH=$PWD/build/package
}

# Sets $folders to CMake's arguments for the cases from outside, and $absent to those not given.
find_case_folders() {
  local name
  folders=() absent=()
  for name in TENON_ONNX_TESTS TENON_FIELD_CASES; do
    if [[ -z ${!name:-} ]]; then
      absent+=("$name")
    else
      [[ -d ${!name} ]] || fail "$name names ${!name}, which is not a folder"
      export "$name=$(realpath "${!name}")"
    fi
    folders+=("-D$name=${!name:-}")
  done
}

# A job is a function named job_<name>. The "##" line above it is its help.

## build             Build the command, the library and the plugins
job_build() {
  install_packages build
  build_tenon
}

## demo              List the backends, classify handwritten digits, show where the nodes ran
job_demo() {
  local config=manifests/examples/digits.json model=packaging/demo/digits.onnx
  job_build
  say "tenon backends --config $config"
  build/bin/tenon backends --config $config
  say "Classifying digits that the model has never seen (packaging/demo/classify.cpp)"
  build/bin/tenon-demo $config $model packaging/demo/digits.txt
  say "tenon explain $model --config $config"
  build/bin/tenon explain $model --config $config
}

## vendors           Also build the openvino and onnxruntime plugins, and the provider for ONNX Runtime
job_vendors() {
  [[ $(uname -m) == x86_64 ]] || fail "the pinned SDKs are for x86-64; see docs/installing.md"
  install_packages build python
  TENON_PYTHON='' use_python sdks packaging/vendors/requirements.txt
  "$python" packaging/vendors/fetch.py build/vendors
  build_tenon -C build/vendors/sdks.cmake "$@"
}

## test-vendors [ARG...]
##                   Build and test those three; arguments go to pytest
job_test_vendors() {
  install_packages test
  job_vendors -DTENON_BUILD_TESTS=ON
  "$python" tests/vendors/lavapipe.py build/vendors/lavapipe
  use_python vendors tests/vendors/requirements.txt
  say "Testing the vendors' plugins and the provider"
  "$python" -m pytest -q -rs tests/vendors "$@"
}

## bench-vendors [ARG...]
##                   Time those three beside calling each runtime directly
job_bench_vendors() {
  job_vendors
  benchmark ../vendors.py "$@"
}

## test [ARG...]     Run the tests; arguments go to ctest
job_test() {
  local name folders absent
  find_case_folders
  install_packages build test aarch64
  build_tenon -DTENON_BUILD_TESTS=ON "${folders[@]}"
  say "Testing"
  ctest --test-dir build --parallel "$(nproc)" --output-on-failure --no-tests=error "$@" |
    tee build/tests.log
  if ((${#absent[@]} == 0)) && grep -iE '(conformance|case|field).*\(Skipped\)' build/tests.log; then
    fail "those tests were given their cases, and skipped them"
  fi
  if (($# == 0)); then
    use_python test tests/requirements.txt
    say "Comparing generated nodes with ONNX Runtime"
    TENON_BIN=$PWD/build/bin/tenon "$python" -m pytest -q tests/differential
    say "Testing the server"
    "$python" -m pytest -q tests/serve --ignore tests/serve/clients
  fi
  for name in "${absent[@]}"; do say "Skipped the cases of $name: set it to their folder"; done
}

## models [NAME...]  Export whole models and check them against ONNX Runtime
job_models() {
  install_packages build python
  build_tenon
  use_python models tests/models/requirements.txt
  "$python" tests/models/export.py "$@" >/dev/null
  say "Checking against ONNX Runtime"
  "$python" tests/models/check.py --tenon build/bin/tenon "$@"
}

## gpu [ID.KEY=VALUE...]
##                   Check and profile the vulkan backend on this machine's GPU, with no network
job_gpu() {
  local flags=("${@/#/--set=}") failed=()
  say "Building"
  configure_tenon -DTENON_BUILD_TESTS=ON \
    ${TENON_ONNX_TESTS:+"-DTENON_ONNX_TESTS=$(realpath "$TENON_ONNX_TESTS")"}
  cmake --build build --parallel "$(nproc)" --target vulkan_tests
  say "Looking for the device"
  build/bin/tenon backends "${flags[@]}"
  build/bin/tenon explain packaging/demo/digits.onnx --brief --use vulkan "${flags[@]}"
  say "Running the backend's tests and ONNX's cases under validation"
  ctest --test-dir build --label-regex vulkan --output-on-failure --no-tests=error || failed+=(tests)
  say "Running the plugin check under validation"
  build/bin/tenon plugin check build/lib/tenon/plugins/vulkan.json --save-dir build/gpu/cases \
    --set vulkan.validation=true "${flags[@]}" || failed+=("plugin check")
  say "Checking and profiling whole models; the profiles go in build/gpu"
  python3 tests/gpu/whole_models.py "${flags[@]}" || failed+=(models)
  ((${#failed[@]} == 0)) || fail "these failed: ${failed[*]}"
}

## gpu-models        Install the packages and export the models that `gpu` uses
job_gpu_models() {
  install_packages build test python
  use_python models tests/models/requirements.txt
  "$python" tests/gpu/kinds.py >/dev/null
}

## bench-gpu [ARG...]
##                   Time the vulkan backend beside ncnn and ONNX Runtime's WebGPU provider
job_bench_gpu() {
  install_packages build python
  build_tenon
  use_python bench-gpu tests/models/requirements.txt tests/benchmarks/vulkan/requirements.txt
  local folders
  folders=$("$python" tests/models/export.py resnet18 mobilenetv2 yolo)
  mapfile -t folders <<<"$folders"
  "$python" tests/benchmarks/vulkan/against_peers.py "$@" "${folders[@]}"
}

## bench [ARG...]    Time Tenon beside ONNX Runtime and OpenVINO; --help lists the sections
job_bench() {
  if [[ ${1:-} != language ]]; then benchmark bench.py "$@"; fi
  if [[ ${1:-language} == language ]]; then bench_language "${@:2}"; fi
}

## bench language [ARG...]
##                   Only time a language model, beside onnxruntime-genai and llama.cpp
bench_language() {
  # llama.cpp is compiled as it is installed.
  if [[ " $* " == *" --no-llama-cpp "* ]]; then
    use_language_python language
  else
    use_language_python bench-language tests/language/bench-requirements.txt
  fi
  "$python" tests/language/bench.py "$@"
}

## language [ARG...] Check language models against onnxruntime-genai; arguments go to pytest
job_language() {
  use_language_python language
  "$python" -m pytest -q tests/language "$@"
}

use_language_python() {
  use_package "$1" tests/models/requirements.txt tests/language/requirements.txt "${@:2}"
}

## bench-shapes [ARG...]
##                   Time input shapes that a model has not met, beside ONNX Runtime
job_bench_shapes() { benchmark new_shapes.py "$@"; }

## bench-trees [ARG...]
##                   Time tree ensembles beside ONNX Runtime
job_bench_trees() {
  use_package test tests/requirements.txt
  "$python" tests/benchmarks/trees.py "$@"
}

# benchmark SCRIPT ARGUMENT...
benchmark() {
  use_package bench tests/models/requirements.txt tests/benchmarks/speed/requirements.txt
  "$python" "tests/benchmarks/speed/$1" "${@:2}"
}

## apps [ARG...]     Run other people's libraries on Tenon and on ONNX Runtime; --help lists them
job_apps() {
  use_package apps tests/apps/requirements.txt
  "$python" tests/apps/compare.py "$@"
}

## serve-clients     Test `tenon serve` with tritonclient, kserve and perf_analyzer
job_serve_clients() {
  prepare_serving
  "$python" -m pytest -q tests/serve/clients
}

## serve-bench [ARG...]
##                   Time `tenon serve` beside Triton on ONNX Runtime; --help lists the choices
job_serve_bench() {
  install_packages build python
  use_python models tests/models/requirements.txt
  "$python" tests/models/export.py resnet18 minilm >/dev/null
  prepare_serving
  # Only for the Triton inside it. Its own dependencies would hold the clients back.
  [[ -n ${TENON_PYTHON:-} ]] || install_with_uv --no-deps nvidia-pytriton==0.7.0
  "$python" tests/serve/bench.py "$@"
}

## serve-soak [ARG...]
##                   Send 100,000 requests through 100 reloads and 100 killed workers
job_serve_soak() {
  install_packages build test
  build_tenon -DTENON_BUILD_TESTS=ON
  use_python test tests/requirements.txt
  "$python" tests/serve/soak.py "$@"
}

prepare_serving() {
  install_packages build python serve
  build_tenon
  use_python serve tests/serve/requirements.txt
}

## test-python       Make the wheel, install it in a fresh environment and test it
job_test_python() {
  local fresh=$PWD/build/venv/fresh
  install_packages build python
  build_tenon
  use_python python tests/python/requirements.txt
  say "Making the wheel"
  rm -rf build/wheel "$fresh"
  export TENON_PREBUILT=$PWD/build
  "$python" -m pip wheel --quiet --no-deps --wheel-dir build/wheel .
  "$python" -m venv --without-pip "$fresh"
  "$python" -m pip --python "$fresh/bin/python" install --quiet --no-deps build/wheel/*.whl
  # PyTorch and Ray take gigabytes, so the fresh environment borrows them.
  "$python" -c 'import sys; print(*(p for p in sys.path if p.endswith("-packages")), sep="\n")' \
    >"$("$fresh/bin/python" -c 'import site; print(site.getsitepackages()[0])')/borrowed.pth"
  say "Testing build/wheel/$(ls build/wheel)"
  # Ray gets a network of loopback alone. Where that is not allowed, its tests say so and skip.
  local alone=(unshare -rn sh -c 'ip link set lo up && exec "$@"' sh)
  "${alone[@]}" true 2>/dev/null || alone=()
  "$fresh/bin/python" -m pytest -q tests/python --ignore tests/python/test_ray.py
  "${alone[@]}" "$fresh/bin/python" -m pytest -q -rs tests/python/test_ray.py
}

## lint              Format, includes and clang-tidy for C and C++; ruff and mypy for Python
job_lint() {
  install_packages build test python lint
  use_python python tests/python/requirements.txt
  build_tenon -DTENON_BUILD_TESTS=ON # for the generated headers
  say "Checking format"
  git ls-files -z '*.c' '*.h' '*.cpp' '*.hpp' | xargs -0 clang-format-19 --dry-run --Werror
  say "Checking Python"
  "$python" -m ruff check
  "$python" -m ruff format --check
  "$python" -m mypy host/python packaging tests/lint
  say "Compiling each file alone"
  "$python" tests/lint/alone.py build
  say "Running clang-tidy"
  "$python" tests/lint/tidy.py build
}

## build-sanitized   Only build what `sanitize` runs
job_build_sanitized() {
  local linker=() folders absent
  find_case_folders
  ! command -v mold >/dev/null || linker=(-DCMAKE_EXE_LINKER_FLAGS=-fuse-ld=mold)
  install_packages build test
  say "Building with the sanitizers"
  configure_tenon --preset asan "${linker[@]}" "${folders[@]}"
  cmake --build build/asan --parallel "$(nproc)" --target tests_host tests_backends
  configure_tenon --preset tsan "${linker[@]}"
  cmake --build build/tsan --parallel "$(nproc)" --target tests_concurrency tests_backends
}

## sanitize          The host and the backends under ASan and UBSan, concurrency under TSan
job_sanitize() {
  # GCC 12's sanitizers cannot cope with the address randomisation of newer kernels.
  local fixed_addresses=()
  ! setarch -R true 2>/dev/null || fixed_addresses=(setarch -R)
  local ctest=("${fixed_addresses[@]}" ctest --parallel "$(nproc)" --output-on-failure --no-tests=error)
  # Its leak check can misread a plugin's thread-local storage, and crash (google/sanitizers#1322).
  export ASAN_OPTIONS=intercept_tls_get_addr=0
  job_build_sanitized
  say "Testing under asan"
  LSAN_OPTIONS="suppressions='$PWD/tests/leaks.txt':print_suppressions=0" \
    "${ctest[@]}" --test-dir build/asan --label-regex 'host|backends' --label-exclude vulkan
  # Lavapipe leaks as it compiles, and GCC 12 cannot tell its frames from ours to suppress them.
  ASAN_OPTIONS=detect_leaks=0 "${ctest[@]}" --test-dir build/asan --label-regex vulkan
  use_python test tests/requirements.txt
  LSAN_OPTIONS="suppressions='$PWD/tests/leaks.txt':print_suppressions=0" \
    TENON_BIN=$PWD/build/asan/bin/tenon "${fixed_addresses[@]}" \
    "$python" -m pytest -q tests/serve/test_{protocol,bad_input}.py
  say "Testing under tsan"
  "${ctest[@]}" --test-dir build/tsan --label-regex concurrency
  if [[ -f build/tsan/bin/onednn_tests ]]; then
    "${ctest[@]}" --test-dir build/tsan --tests-regex '^onednn\..*Threads'
  fi
}

## package           Make the .deb files and the .tar.gz in dist/
job_package() {
  install_packages build package
  build_tenon -DTENON_PORTABLE_V3=ON
  make_packages build
}

# make_packages BUILD_FOLDER
make_packages() {
  say "Packaging"
  cpack --config "$1/CPackConfig.cmake" -B "$1/packages" >/dev/null
  mkdir -p dist
  mv -v "$1"/packages/*.deb "$1"/packages/*.tar.gz dist/
}

## build-aarch64     Cross-build for 64-bit Arm in build/aarch64
job_build_aarch64() {
  local packages
  install_packages build aarch64
  say "Unpacking Debian's arm64 libraries in build/aarch64/sysroot"
  mapfile -t packages < <(grep -v '^#' packaging/aarch64/sysroot.txt)
  packaging/aarch64/sysroot.sh build/aarch64/sysroot "${packages[@]}"
  say "Cross-building"
  configure_tenon --preset aarch64 "$@"
  cmake --build build/aarch64 --parallel "$(nproc)"
}

## package-aarch64   Make the arm64 .deb files and the .tar.gz in dist/
job_package_aarch64() {
  install_packages package
  job_build_aarch64
  make_packages build/aarch64
}

## test-aarch64 [ARG...]
##                   Run the tests and some whole models under qemu; arguments go to ctest
job_test_aarch64() {
  local models=(resnet18 resnet18-qdq minilm minilm-int8) folders absent
  find_case_folders
  install_packages build test python
  build_tenon # a vendor compiles programs here, to run them there
  job_build_aarch64 -DTENON_BUILD_TESTS=ON "${folders[@]}"
  say "Testing under qemu-aarch64"
  ctest --test-dir build/aarch64 --parallel "$(nproc)" --output-on-failure --no-tests=error \
    --exclude-regex "^($(grep -vE '^(#|$)' tests/aarch64/not_emulated.txt | paste -sd '|'))" "$@"
  (($# == 0)) || return 0
  use_python models tests/models/requirements.txt
  "$python" tests/models/export.py "${models[@]}" >/dev/null
  say "Checking whole models against ONNX Runtime"
  "$python" tests/models/check.py --tenon build/aarch64/emulated/tenon "${models[@]}"
}

## fuzz [SECONDS [TARGET...]]
##                   Fuzz each reader of untrusted files, and the kernels (default: 600 s each)
job_fuzz() {
  local seconds=${1:-600} corpora=build/fuzz/corpora targets=("${@:2}") target
  [[ $seconds =~ ^[1-9][0-9]*$ ]] || fail "fuzz takes a number of seconds, not \"$seconds\""
  ((${#targets[@]})) || targets=(onnx kernels program npy manifest config request)
  for target in "${targets[@]}"; do
    [[ -f tests/fuzz/${target}_fuzzer.cpp ]] || fail "there is no tests/fuzz/${target}_fuzzer.cpp"
  done
  install_packages build fuzz
  say "Building the fuzzers"
  configure_tenon --preset fuzz
  cmake --build build/fuzz --parallel "$(nproc)" --target fuzzers
  build/fuzz/bin/fuzz_seeds $corpora ${TENON_ONNX_TESTS:+"$TENON_ONNX_TESTS"} \
    ${TENON_FIELD_CASES:+"$TENON_FIELD_CASES"}
  mkdir -p $corpora/{manifest,config,request} build/fuzz/findings
  cp manifests/{portable,onednn,vulkan}.json $corpora/manifest
  cp manifests/examples/*.json $corpora/config
  request_seeds $corpora/request
  say "Fuzzing ${targets[*]} for $seconds s each; the logs are in build/fuzz"
  export -f fuzz_one
  printf '%s\n' "${targets[@]}" | xargs -n 1 -P "$(nproc)" bash -c 'fuzz_one "$@"' - "$seconds" ||
    fail "there are findings; their inputs are in build/fuzz/findings"
}

# request_seeds FOLDER: a request of each datatype as JSON, and one with bytes after a NUL.
request_seeds() {
  local type seed='{"id":"a","parameters":{"timeout":1,"binary_data_output":true},"inputs":[{"name":"x",'
  local outputs='"outputs":[{"name":"y","parameters":{"binary_data":false}}]'
  for type in BOOL BYTES BF16 FP{16,32,64} {,U}INT{8,16,32,64}; do
    printf '%s"shape":[2,1],"datatype":"%s","data":[[1],[2e1]]}],%s}' "$seed" "$type" "$outputs" >"$1/$type"
    printf '%s"shape":[2],"datatype":"%s","parameters":{"binary_data_size":8}}]}\0\0\0\0\0\0\0\0\0' \
      "$seed" "$type" >"$1/$type-bytes"
  done
  printf '{"inputs":[{"data":["NaN"],"datatype":"BYTES","name":"x","shape":[]},%s' \
    '{"data":[-0.5,"Infinity"],"datatype":"FP32","name":"y","shape":[2]}]}' >"$1/late-types"
}

# fuzz_one SECONDS TARGET
fuzz_one() {
  local status=0
  "build/fuzz/bin/fuzz_$2" "build/fuzz/corpora/$2" -max_total_time="$1" -max_len=8192 -timeout=10 \
    -malloc_limit_mb=512 -artifact_prefix="build/fuzz/findings/$2-" 2>"build/fuzz/$2.log" || status=1
  echo "$2: $(grep -E '^(Done|SUMMARY)' "build/fuzz/$2.log" | tail -n 1)"
  return $status
}

## deps LIST...      Only install the packages of packaging/deps/LIST.txt
job_deps() {
  (($#)) || fail "name a list: $(basename -s .txt packaging/deps/*.txt | xargs)"
  install_packages "$@"
}

job_help() {
  echo "Usage: ./build.sh JOB"
  echo
  sed -n 's/^## /  /p' build.sh
  cat <<'END'

Environment:
  TENON_CMAKE_ARGS   More arguments for CMake, such as -DTENON_PLUGIN_VULKAN=OFF
  TENON_ONNX_TESTS   A folder of ONNX's operator tests, for `test` and `sanitize`, and seeds for `fuzz`
  TENON_FIELD_CASES  A folder of more cases in that layout, for the same jobs
  TENON_PYTHON       An interpreter to use in place of the environments under build/venv
  TENON_MODEL_CACHE  Where whole models are kept (default: ~/.cache/tenon/models)
END
}

job=${1:-help}
[[ $job != -h && $job != --help ]] || job=help
if ! declare -F "job_${job//-/_}" >/dev/null; then
  printf 'build.sh: there is no job "%s"\n\n' "$job" >&2
  job_help >&2
  exit 2
fi
"job_${job//-/_}" "${@:2}"
