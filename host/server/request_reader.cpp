#include <algorithm>
#include <charconv>

#include "base/error.hpp"
#include "base/shape.hpp"
#include "server/json_events.hpp"
#include "server/protocol.hpp"
#include "server/text.hpp"

namespace tenon::server {
namespace {

constexpr size_t kMostAxes = 64;

/// What a JSON value is to the request.
enum class Part {
  Top,
  Id,
  Parameters,
  BinaryOutputs,
  Timeout,
  Inputs,
  Input,
  InputName,
  Shape,
  Dimension,
  Datatype,
  InputParameters,
  BinarySize,
  Data,
  Outputs,
  Output,
  OutputName,
  OutputParameters,
  BinaryOutput,
  Unsupported,
  Ignored,
};

enum class Form { Object, List, String, Bool, Count, Any };

struct Rule {
  Part parent;
  /// Empty for the items of a list.
  std::string_view key;
  Part part;
  Form form;
};

constexpr Rule kRules[] = {
    {Part::Top, "id", Part::Id, Form::String},
    {Part::Top, "parameters", Part::Parameters, Form::Object},
    {Part::Parameters, "binary_data_output", Part::BinaryOutputs, Form::Bool},
    {Part::Parameters, "timeout", Part::Timeout, Form::Count},
    {Part::Top, "inputs", Part::Inputs, Form::List},
    {Part::Inputs, "", Part::Input, Form::Object},
    {Part::Input, "name", Part::InputName, Form::String},
    {Part::Input, "shape", Part::Shape, Form::List},
    {Part::Shape, "", Part::Dimension, Form::Count},
    {Part::Input, "datatype", Part::Datatype, Form::String},
    {Part::Input, "parameters", Part::InputParameters, Form::Object},
    {Part::InputParameters, "binary_data_size", Part::BinarySize, Form::Count},
    {Part::InputParameters, "shared_memory_region", Part::Unsupported, Form::Any},
    {Part::Input, "data", Part::Data, Form::Any},
    {Part::Top, "outputs", Part::Outputs, Form::List},
    {Part::Outputs, "", Part::Output, Form::Object},
    {Part::Output, "name", Part::OutputName, Form::String},
    {Part::Output, "parameters", Part::OutputParameters, Form::Object},
    {Part::OutputParameters, "binary_data", Part::BinaryOutput, Form::Bool},
    {Part::OutputParameters, "shared_memory_region", Part::Unsupported, Form::Any},
    {Part::OutputParameters, "classification", Part::Unsupported, Form::Any},
};

size_t index_of(std::string_view name, const std::vector<TensorInfo>& infos, const char* kind) {
  const auto found = std::ranges::find(infos, name, &TensorInfo::name);
  if (found != infos.end()) return found - infos.begin();
  std::vector<std::string> names(infos.size());
  std::ranges::transform(infos, names.begin(), [](auto& info) { return in_quotes(info.name); });
  raise(ErrorCode::InvalidArgument, "the model has no {} {}; it has {}", kind, quoted_start(name),
        names.empty() ? "none" : join(names));
}

class RequestReader final : public JsonEvents {
 public:
  /// `types` are those of the inputs, in the body's order, as an earlier walk found them.
  RequestReader(const MethodMeta& meta, std::string_view bytes, const RequestLimits& limits,
                std::vector<DType> types)
      : meta_(meta), bytes_(bytes), limits_(limits), types_(std::move(types)) {
    request_.inputs.resize(meta.inputs().size());
  }

  void walk(std::string_view json) {
    try {
      walk_json(json, limits_.json_depth, *this);
    } catch (const Exception& exception) {
      if (!input_) throw;
      const std::string place = input_->index
                                    ? "input " + in_quotes(meta_.inputs()[*input_->index].name)
                                    : formatted("inputs[{}]", inputs_read_);
      throw Exception(at_place(place, {ErrorCode::InvalidArgument, exception.what()}));
    }
  }

  /// Whether some "data" came before its "datatype", and was passed over.
  bool skipped_data() const { return skipped_data_; }
  std::vector<DType> types() const { return types_; }

  InferRequest finish() && {
    if (!bytes_.empty()) {
      raise(ErrorCode::InvalidArgument,
            "no input's binary_data_size claims the last {} of the body",
            counted(bytes_.size(), "byte"));
    }
    for (size_t i = 0; i < request_.inputs.size(); ++i) {
      const std::string& name = meta_.inputs()[i].name;
      if (request_.inputs[i].dtype() != DType::Undefined) continue;
      if (!meta_.content_of(name).optional) {
        raise(ErrorCode::InvalidArgument, "input {} is missing", in_quotes(name));
      }
      request_.inputs[i] = Tensor::none();
    }
    for (const Output& output : outputs_) {
      request_.outputs.push_back({*output.index, output.binary.value_or(binary_outputs_)});
    }
    for (size_t i = 0; outputs_.empty() && i < meta_.outputs().size(); ++i) {
      request_.outputs.push_back({i, binary_outputs_});
    }
    return std::move(request_);
  }

  void key(std::string_view name) override { key_ = name; }

  void begin(bool is_object) override {
    const Part part = part_of(is_object ? Form::Object : Form::List, nullptr);
    open_.push_back({part, is_object});
    if (part == Part::Input) input_ = Input();
    if (part == Part::Shape) input_->shape.emplace();
    if (part == Part::Output) outputs_.emplace_back();
    if (part != Part::Data) return;
    if (is_object) raise(ErrorCode::InvalidArgument, "its data holds an object");
    if (TensorReader* reader = data_reader()) reader->begin_list();
  }

  void end(size_t count) override {
    const Open closed = open_.back();
    open_.pop_back();
    if (closed.part == Part::Data && input_->data) input_->data->end_list(count);
    if (closed.part == Part::Shape) check_shape();
    if (closed.part == Part::Input) finish_input();
    if (closed.part == Part::Output && !outputs_.back().index) {
      raise(ErrorCode::InvalidArgument, R"(an output has no "name")");
    }
    if (closed.part == Part::Top && (closed.seen & bit_of(Part::Inputs)) == 0) {
      raise(ErrorCode::InvalidArgument, R"(the request has no "inputs")");
    }
  }

  void scalar(const JsonScalar& value) override {
    Form form = Form::Any;
    if (value.kind == JsonScalar::Kind::String) form = Form::String;
    if (value.kind == JsonScalar::Kind::Bool) form = Form::Bool;
    if (value.kind == JsonScalar::Kind::Number) form = Form::Count;
    const Part part = part_of(form, &value);
    if (part == Part::Data) {
      if (TensorReader* reader = data_reader()) reader->add(value);
      return;
    }
    if (part == Part::Id) request_.id = value.text;
    if (part == Part::BinaryOutputs) binary_outputs_ = value.text == "true";
    if (part == Part::Timeout) request_.timeout_us = *value.whole<int64_t>();
    if (part == Part::InputName) input_->index = index_of(value.text, meta_.inputs(), "input");
    if (part == Part::Datatype) set_datatype(value.text);
    if (part == Part::Dimension) add_dimension(*value.whole<int64_t>());
    if (part == Part::BinarySize) input_->binary_size = *value.whole<int64_t>();
    if (part == Part::OutputName) name_output(value.text);
    if (part == Part::BinaryOutput) outputs_.back().binary = value.text == "true";
  }

 private:
  struct Open {
    Part part;
    bool is_object;
    /// The members that it has had.
    uint32_t seen = 0;
  };

  struct Input {
    std::optional<size_t> index;
    std::optional<Shape> shape;
    DType dtype = DType::Undefined;
    std::optional<size_t> binary_size;
    bool has_data = false;
    std::optional<TensorReader> data;
  };

  struct Output {
    std::optional<size_t> index;
    std::optional<bool> binary;
  };

  static uint32_t bit_of(Part part) { return 1U << static_cast<unsigned>(part); }

  // Also checks that the value is what that part must be.
  Part part_of(Form form, const JsonScalar* value) {
    if (open_.empty()) {
      if (form == Form::Object) return Part::Top;
      raise(ErrorCode::InvalidArgument, "the body must be a JSON object");
    }
    Open& parent = open_.back();
    if (parent.part == Part::Data || parent.part == Part::Ignored) return parent.part;
    // Clients write null for what they leave out.
    if (parent.is_object && value != nullptr && value->kind == JsonScalar::Kind::Null) {
      return Part::Ignored;
    }
    const Rule* rule = std::ranges::find_if(kRules, [&](const Rule& each) {
      return each.parent == parent.part && (!parent.is_object || each.key == key_);
    });
    if (rule == std::end(kRules)) return Part::Ignored;
    if (rule->part == Part::Unsupported) {
      if (value != nullptr && value->text == "0") return Part::Ignored;
      raise(ErrorCode::InvalidArgument, R"(the parameter "{}" is not supported)", rule->key);
    }
    if (parent.is_object && (parent.seen & bit_of(rule->part)) != 0) {
      raise(ErrorCode::InvalidArgument, R"("{}" is given twice)", rule->key);
    }
    parent.seen |= bit_of(rule->part);
    const bool is_bad_count = form == Form::Count && value->whole<int64_t>().value_or(-1) < 0;
    if (rule->form != Form::Any && (rule->form != form || is_bad_count)) refuse(*rule, form, value);
    return rule->part;
  }

  [[noreturn]] static void refuse(const Rule& rule, Form form, const JsonScalar* value) {
    constexpr std::string_view kForms[] = {"an object", "a list", "a string", "true or false",
                                           "a whole number, 0 or more"};
    const Rule* list = std::ranges::find(kRules, rule.parent, &Rule::part);
    raise(ErrorCode::InvalidArgument, "{} must be {}, not {}",
          rule.key.empty() ? "each item of " + in_quotes(list->key) : in_quotes(rule.key),
          kForms[static_cast<size_t>(rule.form)],
          value != nullptr ? value->shown() : std::string(kForms[static_cast<size_t>(form)]));
  }

  void set_datatype(std::string_view name) {
    const Datatype* found = std::ranges::find(kDatatypes, name, &Datatype::name);
    if (found == std::end(kDatatypes)) {
      raise(ErrorCode::InvalidArgument, "{} is not a datatype, as FP32, INT64 and BYTES are",
            quoted_start(name));
    }
    input_->dtype = found->dtype;
  }

  void add_dimension(int64_t size) {
    if (input_->shape->size() == kMostAxes) {
      raise(ErrorCode::InvalidArgument, "its shape has more than {} axes", kMostAxes);
    }
    input_->shape->push_back(size);
  }

  void check_shape() const {
    Shape filled = *input_->shape;
    std::erase(filled, 0);
    const Result<size_t> count = element_count(filled);
    if (count && *count <= limits_.elements) return;
    raise(ErrorCode::InvalidArgument, "its shape {} is larger than a body can hold (max_body_mb)",
          shape_text(*input_->shape));
  }

  void check_datatype() const {
    if (!input_->index || input_->dtype == DType::Undefined) return;
    const DType wanted = meta_.inputs()[*input_->index].dtype;
    if (wanted == DType::Undefined || wanted == input_->dtype) return;
    if (datatype_name(wanted).empty()) {
      raise(ErrorCode::InvalidArgument, "the protocol cannot carry its type, {}",
            dtype_name(wanted));
    }
    raise(ErrorCode::InvalidArgument, "its datatype is {}, and the model takes {}",
          datatype_name(input_->dtype), datatype_name(wanted));
  }

  // Null while the type is not known.
  TensorReader* data_reader() {
    if (!std::exchange(input_->has_data, true)) {
      check_datatype();
      const DType dtype = inputs_read_ < types_.size() ? types_[inputs_read_] : input_->dtype;
      const size_t most = input_->shape ? element_count(*input_->shape).get() : limits_.elements;
      if (dtype != DType::Undefined) input_->data.emplace(dtype, most);
    }
    return input_->data ? &*input_->data : nullptr;
  }

  Tensor take_tensor() {
    if (input_->data) return std::move(*input_->data).finish(*input_->shape);
    if (input_->has_data) {
      skipped_data_ = true;
      return Tensor::none();
    }
    const size_t size = *input_->binary_size;
    if (size > bytes_.size()) {
      raise(ErrorCode::InvalidArgument, "its binary_data_size is {}, and the body has {} left",
            size, counted(bytes_.size(), "byte"));
    }
    const std::string_view own = bytes_.substr(0, size);
    bytes_.remove_prefix(size);
    return tensor_from_bytes(input_->dtype, *input_->shape, own);
  }

  void finish_input() {
    const auto require = [](bool holds, const char* otherwise) {
      if (!holds) raise(ErrorCode::InvalidArgument, "{}", otherwise);
    };
    require(input_->index.has_value(), R"(it has no "name")");
    require(input_->shape.has_value(), R"(it has no "shape")");
    require(input_->dtype != DType::Undefined, R"(it has no "datatype")");
    require(input_->has_data || input_->binary_size, R"(it has no "data" or binary_data_size)");
    require(!input_->has_data || !input_->binary_size,
            R"(it has both "data" and binary_data_size)");
    check_datatype();
    Tensor& place = request_.inputs[*input_->index];
    require(place.dtype() == DType::Undefined, "it is given twice");
    place = take_tensor();
    if (++inputs_read_ > types_.size()) types_.push_back(input_->dtype);
    input_.reset();
  }

  void name_output(std::string_view name) {
    const std::optional<size_t> index = index_of(name, meta_.outputs(), "output");
    if (std::ranges::count(outputs_, index, &Output::index) > 0) {
      raise(ErrorCode::InvalidArgument, "output {} is asked for twice", in_quotes(name));
    }
    outputs_.back().index = index;
  }

  const MethodMeta& meta_;
  /// What follows the JSON, less what inputs have taken.
  std::string_view bytes_;
  RequestLimits limits_;
  std::vector<DType> types_;

  std::vector<Open> open_;
  std::string key_;
  std::optional<Input> input_;
  size_t inputs_read_ = 0;
  bool skipped_data_ = false;
  std::vector<Output> outputs_;
  bool binary_outputs_ = false;
  InferRequest request_;
};

size_t json_size(std::string_view body, const std::optional<std::string>& header) {
  if (!header) return body.size();
  size_t size = 0;
  const char* const last = header->data() + header->size();
  const auto [end, fault] = std::from_chars(header->data(), last, size);
  if (fault == std::errc() && end == last && size <= body.size()) return size;
  raise(ErrorCode::InvalidArgument, "Inference-Header-Content-Length is {}, and the body has {}",
        quoted_start(*header), counted(body.size(), "byte"));
}

// A free axis takes what the body has. If there are two, the first is a batch of one.
Shape raw_shape(const TensorInfo& input, size_t bytes) {
  Shape shape;
  for (const Dimension& axis : input.shape.value_or(std::vector<Dimension>(1))) {
    shape.push_back(axis.size < 0 ? kUnknownDim : axis.size);
  }
  if (std::ranges::count(shape, kUnknownDim) > 1 && shape[0] == kUnknownDim) shape[0] = 1;
  if (std::ranges::count(shape, kUnknownDim) > 1) {
    raise(ErrorCode::InvalidArgument, "the length of a raw request cannot tell its free sizes");
  }
  const auto free = std::ranges::find(shape, kUnknownDim);
  if (free != shape.end()) *free = 1;
  if (input.dtype == DType::String) return shape;
  const size_t step = byte_size(input.dtype, shape).get();
  if (free == shape.end() || step == 0 ? bytes != step : bytes % step != 0) {
    raise(ErrorCode::InvalidArgument, "it needs {}{}, and the raw request has {}",
          free == shape.end() ? "" : "a multiple of ", counted(step, "byte"), bytes);
  }
  if (free != shape.end() && step > 0) *free = static_cast<int64_t>(bytes / step);
  return shape;
}

Tensor raw_tensor(const TensorInfo& input, std::string_view body) {
  if (datatype_name(input.dtype).empty()) {
    raise(ErrorCode::InvalidArgument, "the protocol cannot carry its type, {}",
          dtype_name(input.dtype));
  }
  const Shape shape = raw_shape(input, body.size());
  if (input.dtype != DType::String) return tensor_from_bytes(input.dtype, shape, body);
  if (element_count(shape).get() != 1) {
    raise(ErrorCode::InvalidArgument, "its shape is {}, and a raw request is one string",
          shape_text(shape));
  }
  return Tensor::copy(shape,
                      std::vector<StringElement>{{std::to_address(body.begin()), body.size()}})
      .get();
}

// With no JSON, the body is the only input, and every output comes as bytes.
InferRequest read_raw_request(const MethodMeta& meta, std::string_view body) {
  if (meta.inputs().size() != 1) {
    raise(
        ErrorCode::InvalidArgument,
        "with an Inference-Header-Content-Length of 0 the body is one input, and the model has {}",
        meta.inputs().size());
  }
  InferRequest request;
  const TensorInfo& input = meta.inputs()[0];
  const Status status = attempt([&] { request.inputs.push_back(raw_tensor(input, body)); });
  if (!status) throw Exception(at_place("input " + in_quotes(input.name), status.error()));
  for (size_t i = 0; i < meta.outputs().size(); ++i) request.outputs.push_back({i, true});
  return request;
}

}  // namespace

InferRequest read_request(const MethodMeta& meta, std::string_view body,
                          const std::optional<std::string>& json_length,
                          const RequestLimits& limits) {
  const size_t size = json_size(body, json_length);
  if (json_length && size == 0) return read_raw_request(meta, body);
  for (std::vector<DType> types;;) {
    RequestReader reader(meta, body.substr(size), limits, types);
    reader.walk(body.substr(0, size));
    if (!reader.skipped_data()) return std::move(reader).finish();
    types = reader.types();
  }
}

}  // namespace tenon::server
