#include "runtime/test_data.hpp"

#include <algorithm>
#include <boost/json/parse.hpp>

#include "base/error.hpp"
#include "onnx/tensor_file.hpp"
#include "platform/files.hpp"

namespace tenon {
namespace {

namespace fs = std::filesystem;

// From `least` to `most` of them.
std::vector<fs::path> numbered_files(const fs::path& set, std::string_view kind, size_t least,
                                     size_t most) {
  const auto file = [&](size_t index) { return set / formatted("{}_{}.pb", kind, index); };
  std::vector<fs::path> files;
  while (is_present(file(files.size()))) files.push_back(file(files.size()));
  if (files.size() < least || files.size() > most) {
    raise(ErrorCode::InvalidArgument, "{} holds {}, and the model has {}",
          printable(set.filename().native()), counted(files.size(), kind), least);
  }
  return files;
}

}  // namespace

std::vector<fs::path> subfolders(const fs::path& folder) {
  std::error_code fault;
  std::vector<fs::path> found;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, fault)) {
    std::error_code ignored;
    if (entry.is_directory(ignored)) found.push_back(entry.path());
  }
  if (fault) {
    raise(ErrorCode::NotFound, "{}: cannot list: {}", printable(folder.native()), fault.message());
  }
  std::ranges::sort(found);
  return found;
}

bool is_present(const fs::path& file) {
  std::error_code ignored;
  return fs::exists(fs::symlink_status(file, ignored));
}

Tolerance tolerance_of(const fs::path& folder, Tolerance tolerance) {
  const fs::path file = folder / "data.json";
  if (!is_present(file)) return tolerance;
  boost::json::error_code fault;
  const boost::json::value data = boost::json::parse(map_file(file).get().text(), fault);
  if (!data.is_object()) raise(ErrorCode::InvalidArgument, "data.json is not a JSON object");
  const auto number = [&](const char* key) -> std::optional<double> {
    const boost::json::value* found = data.get_object().if_contains(key);
    if (found == nullptr) return std::nullopt;
    if (!found->is_number())
      raise(ErrorCode::InvalidArgument, "data.json: {} is not a number", key);
    return found->to_number<double>();
  };
  tolerance.relative = number("rtol").value_or(tolerance.relative);
  tolerance.absolute = number("atol").value_or(tolerance.absolute);
  if (const auto share = number("same_answer")) tolerance.share = share;
  return tolerance;
}

// A file is for the input that its tensor names. Without names, the initializers come last.
NamedTensors read_inputs(const MethodMeta& meta, const fs::path& set) {
  std::vector<TensorInfo> infos = meta.inputs();
  infos.insert(infos.end(), meta.initializers().begin(), meta.initializers().end());
  const std::vector<fs::path> files =
      numbered_files(set, "input", meta.inputs().size(), infos.size());
  NamedTensors inputs;
  for (size_t i = 0; i < files.size(); ++i) {
    if (files.size() > meta.inputs().size()) {
      const std::string name = tensor_name_in(map_file(files[i]).get());
      const auto rest = std::span(infos).subspan(i);
      const auto named = std::ranges::find(rest, name, &TensorInfo::name);
      if (named != rest.end()) std::rotate(rest.begin(), named, named + 1);
    }
    const TensorInfo& info = infos[i];
    inputs[info.name] = read_value_file(files[i], info.dtype, meta.content_of(info.name)).get();
  }
  return inputs;
}

std::vector<Tensor> read_outputs(const MethodMeta& meta, const fs::path& set,
                                 std::span<const Tensor> actual) {
  std::vector<Tensor> expected;
  for (const fs::path& file : numbered_files(set, "output", actual.size(), actual.size())) {
    const TensorInfo& info = meta.outputs()[expected.size()];
    const DType dtype =
        info.dtype == DType::Undefined ? actual[expected.size()].dtype() : info.dtype;
    expected.push_back(read_value_file(file, dtype, meta.content_of(info.name)).get());
  }
  return expected;
}

}  // namespace tenon
