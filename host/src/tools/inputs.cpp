#include "tools/inputs.hpp"

#include <algorithm>
#include <charconv>
#include <cmath>

#include "base/answers.hpp"
#include "base/elements.hpp"
#include "base/error.hpp"
#include "base/shape.hpp"
#include "onnx/tensor_file.hpp"
#include "runtime/arguments.hpp"

namespace tenon {
namespace {

struct Assignment {
  size_t input;
  std::string_view text;
};

// Names and file names may both hold "=", so the split is after the longest name that fits.
Assignment split_assignment(const MethodMeta& meta, std::string_view text, std::string_view form) {
  std::vector<std::string> names;
  std::optional<Assignment> best;
  for (const TensorInfo& info : meta.inputs()) {
    if (text.starts_with(info.name + '=')) {
      const std::string_view rest = text.substr(info.name.size() + 1);
      if (!best || rest.size() < best->text.size()) best = {names.size(), rest};
    }
    names.push_back(info.name);
  }
  if (best) return *best;
  const size_t equals = text.find('=');
  if (equals == std::string_view::npos && names.size() == 1) return {0, text};
  const std::string_view name = text.substr(0, equals);
  const std::string hint = did_you_mean(name, names);
  for (std::string& each : names) each = in_quotes(each);
  const std::string known = names.empty() ? "it takes none" : "it takes " + join(names);
  if (equals == std::string_view::npos) {
    raise(ErrorCode::InvalidConfig, "{} does not name an input of the model, as in {}: {}",
          in_quotes(text), form, known);
  }
  raise(ErrorCode::InvalidConfig, "the model has no input {}: {}{}", in_quotes(name), known, hint);
}

Tensor converted(const Tensor& from, DType dtype, std::string_view file) {
  Tensor to = Tensor::allocate(dtype, from.shape()).get();
  for (size_t i = 0, count = from.size(); i < count; ++i) {
    const double value = element_at(from, i);
    if (std::isfinite(value) && std::abs(value) > std::numeric_limits<float>::max()) {
      raise(ErrorCode::InvalidArgument, "{}: it holds {:g}, which is too large for float32",
            printable(file), value);
    }
    set_element(to, i, value);
  }
  return to;
}

// Where an input comes from.
struct InputSource {
  std::string place;
  std::function<Tensor()> read;
};
using InputSources = std::vector<std::optional<InputSource>>;

void add_archive(const MethodMeta& meta, const InputArchive& archive, InputSources& sources,
                 const Logger& log) {
  auto unused = archive.arrays;
  std::vector<std::string> names;
  for (size_t i = 0; i < sources.size(); ++i) {
    names.push_back(meta.inputs()[i].name);
    auto array = unused.extract(names.back());
    if (!array) array = unused.extract(formatted("arr_{}", i));
    if (!array || sources[i]) continue;
    const std::string place = formatted("{}, array {}", archive.file, in_quotes(array.key()));
    sources[i] = {place, [place, read = array.mapped()] {
                    try {
                      return read();
                    } catch (const Exception& exception) {
                      throw Exception(at_place(printable(place), exception.error()));
                    }
                  }};
  }
  for (const auto& [name, read] : unused) {
    const std::string fault =
        formatted("{}: the model has no input {}", printable(archive.file), in_quotes(name));
    // A name near that of a missing input is a slip, which random values would hide.
    const size_t meant = std::ranges::find(names, nearest(name, names)) - names.begin();
    if (unused.size() == archive.arrays.size() || (meant < names.size() && !sources[meant])) {
      raise(ErrorCode::InvalidArgument, "{}: it takes {}{}", fault,
            names.empty() ? "none" : printable(join(names)), did_you_mean(name, names));
    }
    log.notice(fault + ", so that array is ignored");
  }
}

Tensor read_input(const MethodMeta& meta, const TensorInfo& info, const InputSource& source,
                  const Logger& log) {
  const std::string& file = source.place;
  Tensor tensor = source.read();
  if (tensor.dtype() == DType::EmptyOptional) return tensor;
  const DType has = tensor.dtype();
  const bool converts = (has == DType::Float64 && info.dtype == DType::Float32) ||
                        (has == DType::Int32 && info.dtype == DType::Int64);
  const bool type_fits = has == info.dtype || converts || info.dtype == DType::Undefined;
  if (!type_fits || !fits_declaration(info, tensor.shape())) {
    raise(ErrorCode::InvalidArgument, "{}: it holds {}, but input {} expects {}", printable(file),
          type_and_shape(tensor), in_quotes(info.name), declared_text(meta, info));
  }
  if (!converts) return tensor;
  tensor = converted(tensor, info.dtype, file);
  log.notice(formatted("{}: converted from {} to {} for input {}", printable(file), dtype_name(has),
                       dtype_name(info.dtype), in_quotes(info.name)));
  return tensor;
}

void require_all_inputs(const MethodMeta& meta, const InputSources& files) {
  std::vector<std::string> missing;
  for (size_t i = 0; i < files.size(); ++i) {
    const TensorInfo& info = meta.inputs()[i];
    if (files[i] || meta.content_of(info.name).optional) continue;
    missing.push_back(formatted("{} ({})", in_quotes(info.name), declared_text(meta, info)));
  }
  if (missing.empty()) return;
  raise(ErrorCode::InvalidArgument, "missing {} {}; give --input NAME=FILE or --random-inputs",
        missing.size() == 1 ? "input" : "inputs", join(missing));
}

std::vector<Tensor> gather(const MethodMeta& meta, const InputRequest& request, const Logger& log) {
  const std::vector<TensorInfo>& infos = meta.inputs();
  InputSources files(infos.size());
  for (const std::string& text : request.files) {
    const auto [input, file] = split_assignment(meta, text, "--input NAME=FILE");
    const TensorInfo& info = infos[input];
    const auto read = [&meta, &info, path = file] {
      return read_value_file(path, info.dtype, meta.content_of(info.name)).get();
    };
    if (std::exchange(files[input], InputSource{std::string(file), read})) {
      raise(ErrorCode::InvalidConfig, "--input gives {} twice", in_quotes(info.name));
    }
  }
  if (request.archive) add_archive(meta, *request.archive, files, log);
  std::vector<std::optional<Shape>> known(infos.size());
  for (const std::string& text : request.shapes) {
    const ShapeFlag flag = parse_shape_flag(meta, text).get();
    if (std::exchange(known[flag.input], flag.shape)) {
      raise(ErrorCode::InvalidConfig, "--shape gives {} twice", in_quotes(infos[flag.input].name));
    }
  }
  if (!request.random) require_all_inputs(meta, files);
  std::vector<Tensor> inputs(infos.size());
  for (size_t i = 0; i < infos.size(); ++i) {
    if (!files[i] && !request.random) {
      inputs[i] = Tensor::none();
      known[i] = Shape();
    }
    if (!files[i]) continue;
    inputs[i] = read_input(meta, infos[i], *files[i], log);
    if (known[i] && *known[i] != inputs[i].shape()) {
      raise(ErrorCode::InvalidArgument, "{}: it holds {}, but --shape says {}",
            printable(files[i]->place), type_and_shape(inputs[i]), shape_text(*known[i]));
    }
    known[i] = inputs[i].shape();
  }
  const std::vector<Shape> shapes = complete_shapes(meta, known);
  std::mt19937 random(1);
  for (size_t i = 0; i < infos.size(); ++i) {
    if (inputs[i].dtype() != DType::Undefined) continue;
    const DType dtype = infos[i].dtype;
    inputs[i] = request.wide_integers && !is_floating(dtype) && !is_container(dtype)
                    ? random_elements(dtype, shapes[i], 0, 9, random)
                    : random_input(dtype, meta.content_of(infos[i].name), shapes[i], random);
  }
  return inputs;
}

}  // namespace

Result<ShapeFlag> parse_shape_flag(const MethodMeta& meta, std::string_view text) {
  return guarded([&]() -> Result<ShapeFlag> {
    const auto [input, dims] = split_assignment(meta, text, "--shape INPUT=1x128");
    ShapeFlag flag = {input, {}};
    for (size_t begin = 0; !dims.empty() && begin <= dims.size();) {
      const size_t end = std::min(dims.find('x', begin), dims.size());
      int64_t& dim = flag.shape.emplace_back();
      const auto read = std::from_chars(dims.data() + begin, dims.data() + end, dim);
      if (read.ec != std::errc() || read.ptr != dims.data() + end || dim < 0) {
        return make_error(ErrorCode::InvalidConfig,
                          "--shape {}: expected whole numbers joined by x, such as 1x128",
                          in_quotes(text));
      }
      begin = end + 1;
    }
    const TensorInfo& info = meta.inputs()[input];
    if (fits_declaration(info, flag.shape)) return flag;
    return make_error(ErrorCode::InvalidConfig, "--shape gives {}, but input {} expects {}",
                      shape_text(flag.shape), in_quotes(info.name), declared_text(info));
  });
}

Result<std::vector<Tensor>> gather_inputs(const MethodMeta& meta, const InputRequest& request,
                                          const Logger& log) {
  return guarded([&]() -> Result<std::vector<Tensor>> { return gather(meta, request, log); });
}

NamedTensors gather_named_inputs(const MethodMeta& meta, const InputRequest& request,
                                 const Logger& log) {
  std::vector<TensorInfo> infos = meta.inputs();
  MethodMeta::Details details;
  for (const TensorInfo& info : infos) details.contents[info.name] = meta.content_of(info.name);
  for (const TensorInfo& info : meta.initializers()) {
    const auto is_for_it = [&](const std::string& text) {
      return text.starts_with(info.name + '=');
    };
    if (std::ranges::any_of(request.files, is_for_it) ||
        (request.archive && request.archive->arrays.contains(info.name))) {
      infos.push_back(info);
    }
  }
  std::vector<Tensor> inputs = gather({meta.name(), infos, {}, {}, details}, request, log);
  NamedTensors named;
  for (size_t i = 0; i < infos.size(); ++i) named.emplace(infos[i].name, std::move(inputs[i]));
  return named;
}

}  // namespace tenon
