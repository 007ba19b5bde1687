#include "runtime/arguments.hpp"

#include <algorithm>
#include <cstring>
#include <map>

#include "base/error.hpp"
#include "base/values.hpp"

namespace tenon {
namespace {

TensorInfo info_of(const Value& value) {
  TensorInfo info{value.name, value.dtype, {}};
  if (!value.shape) return info;
  info.shape.emplace();
  for (size_t i = 0; i < value.shape->size(); ++i) {
    info.shape->push_back(
        {(*value.shape)[i], i < value.dim_names.size() ? value.dim_names[i] : ""});
  }
  return info;
}

std::string input_list(const MethodMeta& meta) {
  std::vector<std::string> parts;
  for (const TensorInfo& info : meta.inputs()) {
    parts.push_back(formatted("{} ({})", in_quotes(info.name), declared_text(meta, info)));
  }
  return parts.empty() ? "no input" : join(parts);
}

[[noreturn]] void raise_missing(const MethodMeta& meta, const TensorInfo& info) {
  raise(ErrorCode::InvalidArgument, "input {} is missing; expected {}", in_quotes(info.name),
        declared_text(meta, info));
}

std::string container_text(DType dtype, const ContentType& content) {
  const std::string_view element =
      content.element == DType::Undefined ? "any type" : dtype_name(content.element);
  if (content.key == DType::Undefined) return formatted("sequence of {}", element);
  return formatted("{} from {} to {}", dtype == DType::Map ? "map" : "sequence of maps",
                   dtype_name(content.key), element);
}

ContentType content_of_map(const Tensor& map) { return {map.values().dtype(), map.keys().dtype()}; }

void check_contents(const MethodMeta& meta, const TensorInfo& info, const Tensor& input) {
  const ContentType declared = meta.content_of(info.name);
  const auto check = [&](const ContentType& given) {
    if (given.key == declared.key &&
        (declared.element == DType::Undefined || given.element == declared.element)) {
      return;
    }
    raise(ErrorCode::InvalidArgument, "input {} is a {}; expected {}", in_quotes(info.name),
          container_text(input.dtype(), given), declared_text(meta, info));
  };
  if (input.dtype() == DType::Map) check(content_of_map(input));
  for (const Tensor& item : input.items()) {
    check(item.dtype() == DType::Map ? content_of_map(item) : ContentType{item.dtype()});
  }
}

// Such a value cannot be written into a caller's memory, so it takes its buffer's place.
bool replaces_buffer(const Tensor& buffer) {
  return buffer.dtype() == DType::Undefined || buffer.dtype() == DType::String ||
         is_container(buffer.dtype());
}

bool overlap(const Tensor& a, const Tensor& b) {
  const auto start = [](const Tensor& tensor) {
    return reinterpret_cast<uintptr_t>(tensor.data());
  };
  return a.byte_size() > 0 && b.byte_size() > 0 && start(a) < start(b) + b.byte_size() &&
         start(b) < start(a) + a.byte_size();
}

}  // namespace

MethodMeta describe_method(std::string name, const Model& model,
                           std::vector<std::string> backends) {
  std::vector<TensorInfo> inputs;
  std::vector<TensorInfo> outputs;
  inputs.reserve(model.graph.inputs.size());
  outputs.reserve(model.graph.outputs.size());
  for (const ValueId id : model.graph.inputs) inputs.push_back(info_of(model.graph.value(id)));
  for (const Value& value : model.declared_outputs) outputs.push_back(info_of(value));
  MethodMeta::Details details{.contents = {}, .initializers = {}, .metadata = model.metadata};
  const auto note_content = [&](const Value& value) {
    if (value.content != ContentType()) details.contents.emplace(value.name, value.content);
  };
  for (const ValueId id : model.graph.inputs) note_content(model.graph.value(id));
  std::ranges::for_each(model.declared_outputs, note_content);
  std::ranges::transform(model.initializers, std::back_inserter(details.initializers), info_of);
  return {std::move(name), std::move(inputs), std::move(outputs), std::move(backends),
          std::move(details)};
}

std::string declared_text(const MethodMeta& meta, const TensorInfo& info) {
  const ContentType content = meta.content_of(info.name);
  return (content.optional ? "optional " : "") +
         (is_container(info.dtype) ? container_text(info.dtype, content) : declared_text(info));
}

std::string declared_text(const TensorInfo& info) {
  if (is_container(info.dtype)) return std::string(dtype_name(info.dtype));
  if (!info.shape) return formatted("{} of any shape", dtype_name(info.dtype));
  std::vector<std::string> dims;
  for (const Dimension& dim : *info.shape) {
    if (dim.size >= 0) {
      dims.push_back(std::to_string(dim.size));
    } else {
      dims.push_back(dim.name.empty() ? "?" : printable(dim.name));
    }
  }
  return formatted("{} [{}]", dtype_name(info.dtype), join(dims));
}

void check_input_count(const MethodMeta& meta, size_t count) {
  if (count == meta.inputs().size()) return;
  raise(ErrorCode::InvalidArgument, "got {}; expected {}", counted(count, "input"),
        input_list(meta));
}

bool fits_declaration(const TensorInfo& info, std::span<const int64_t> shape) {
  const auto fits = [](const Dimension& dim, int64_t size) {
    return dim.size < 0 || dim.size == size;
  };
  return !info.shape || std::ranges::equal(*info.shape, shape, fits);
}

std::vector<Shape> complete_shapes(const MethodMeta& meta,
                                   std::span<const std::optional<Shape>> known) {
  const std::vector<TensorInfo>& infos = meta.inputs();
  std::map<std::string_view, int64_t> sizes;
  for (size_t i = 0; i < infos.size(); ++i) {
    if (!known[i] || !infos[i].shape) continue;
    for (size_t d = 0; d < std::min(known[i]->size(), infos[i].shape->size()); ++d) {
      const std::string& name = (*infos[i].shape)[d].name;
      if (!name.empty()) sizes.emplace(name, (*known[i])[d]);
    }
  }
  std::vector<Shape> shapes;
  for (size_t i = 0; i < infos.size(); ++i) {
    Shape& shape = shapes.emplace_back(known[i].value_or(Shape()));
    if (known[i]) continue;
    if (!infos[i].shape) {
      raise(ErrorCode::InvalidArgument,
            "the model does not declare the rank of input {}; give its shape (--shape)",
            in_quotes(infos[i].name));
    }
    for (const Dimension& dim : *infos[i].shape) {
      const auto named = sizes.find(dim.name);
      const int64_t otherwise = named == sizes.end() ? 1 : named->second;
      shape.push_back(dim.size >= 0 ? dim.size : otherwise);
    }
  }
  return shapes;
}

void check_input_shape(const TensorInfo& info, std::span<const int64_t> shape) {
  if (fits_declaration(info, shape)) return;
  raise(ErrorCode::InvalidArgument, "input {} has shape {}; expected {}", in_quotes(info.name),
        shape_text(shape), declared_text(info));
}

void check_inputs(const MethodMeta& meta, std::span<const Tensor> inputs) {
  check_input_count(meta, inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    const TensorInfo& info = meta.inputs()[i];
    if (inputs[i].dtype() == DType::Undefined) raise_missing(meta, info);
    if (inputs[i].dtype() == DType::EmptyOptional && meta.content_of(info.name).optional) continue;
    if (info.dtype != DType::Undefined && inputs[i].dtype() != info.dtype) {
      raise(ErrorCode::InvalidArgument, "input {} has type {}; expected {}", in_quotes(info.name),
            dtype_name(inputs[i].dtype()), declared_text(meta, info));
    }
    if (is_container(info.dtype)) check_contents(meta, info, inputs[i]);
    check_input_shape(info, inputs[i].shape());
  }
}

Error with_dimension_conflict(Error error, const MethodMeta& meta, std::span<const Tensor> inputs) {
  if (error.code != ErrorCode::InvalidModel && error.code != ErrorCode::InvalidArgument)
    return error;
  std::map<std::string_view, std::pair<int64_t, std::string_view>> seen;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const TensorInfo& info = meta.inputs()[i];
    if (is_container(inputs[i].dtype())) continue;
    for (size_t axis = 0; info.shape && axis < info.shape->size(); ++axis) {
      const std::string& name = (*info.shape)[axis].name;
      if (name.empty()) continue;
      const int64_t size = inputs[i].shape()[axis];
      const auto& [first, owner] = seen.try_emplace(name, size, info.name).first->second;
      if (first == size) continue;
      return make_error(
          ErrorCode::InvalidArgument, "input {} has {} = {}; expected {}, as in input {} ({})",
          in_quotes(info.name), printable(name), size, first, in_quotes(owner), error.message);
    }
  }
  return error;
}

std::vector<Tensor> in_declared_order(const MethodMeta& meta, const NamedTensors& inputs) {
  std::vector<Tensor> ordered;
  ordered.reserve(meta.inputs().size());
  const TensorInfo* missing = nullptr;
  size_t used = 0;
  for (const TensorInfo& info : meta.inputs()) {
    if (const auto found = inputs.find(info.name); found != inputs.end()) {
      ordered.push_back(found->second);
      ++used;
    } else if (meta.content_of(info.name).optional) {
      ordered.push_back(Tensor::none());
    } else if (missing == nullptr) {
      missing = &info;
    }
  }
  if (used != inputs.size()) {
    std::vector<std::string> names;
    names.reserve(meta.inputs().size());
    for (const TensorInfo& info : meta.inputs()) names.push_back(info.name);
    for (const auto& [name, tensor] : inputs) {
      if (std::ranges::find(names, name) != names.end()) continue;
      raise(ErrorCode::InvalidArgument, "there is no input {}; expected {}{}", in_quotes(name),
            input_list(meta), did_you_mean(name, names));
    }
  }
  if (missing != nullptr) raise_missing(meta, *missing);
  return ordered;
}

void check_buffers(const MethodMeta& meta, std::span<const Tensor> inputs,
                   std::span<const Tensor> buffers) {
  if (buffers.size() != meta.outputs().size()) {
    raise(ErrorCode::InvalidArgument, "got {}; expected {}",
          counted(buffers.size(), "output buffer"), meta.outputs().size());
  }
  for (size_t i = 0; i < buffers.size(); ++i) {
    const auto touches = [&](const Tensor& other) { return overlap(buffers[i], other); };
    if (std::ranges::any_of(inputs, touches) || std::ranges::any_of(buffers.first(i), touches)) {
      raise(ErrorCode::InvalidArgument,
            "the buffer for output {} overlaps an input or another output",
            in_quotes(meta.outputs()[i].name));
    }
  }
}

void deliver(const MethodMeta& meta, std::span<Tensor> results, std::span<Tensor> buffers) {
  for (size_t i = 0; i < buffers.size(); ++i) {
    const Tensor& buffer = buffers[i];
    if (replaces_buffer(buffer)) continue;
    if (buffer.dtype() == results[i].dtype() && buffer.shape() == results[i].shape()) continue;
    raise(ErrorCode::InvalidArgument, "the buffer for output {} is {} {}; expected {} {}",
          in_quotes(meta.outputs()[i].name), dtype_name(buffer.dtype()), shape_text(buffer.shape()),
          dtype_name(results[i].dtype()), shape_text(results[i].shape()));
  }
  for (size_t i = 0; i < buffers.size(); ++i) {
    if (buffers[i].dtype() == DType::Undefined) {
      buffers[i] = std::move(results[i]);
    } else if (replaces_buffer(buffers[i])) {
      buffers[i] = unshared(std::move(results[i]));
    } else if (buffers[i].data() != results[i].data() && results[i].byte_size() > 0) {
      std::memcpy(buffers[i].data(), results[i].data(), results[i].byte_size());
    }
  }
}

}  // namespace tenon
