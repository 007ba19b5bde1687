#include "notation.hpp"

#include <random>
#include <sstream>
#include <tenon/tenon.hpp>

#include "base/error.hpp"
#include "graph/literals.hpp"
#include "graph/operators.hpp"
#include "graph/ops/table.hpp"
#include "onnx/export.hpp"
#include "support/files.hpp"

namespace tenon::test {
namespace {

std::vector<std::string> fields_of(const std::string& text, char separator) {
  std::vector<std::string> fields;
  std::istringstream stream(text);
  for (std::string field; std::getline(stream, field, separator);) fields.push_back(field);
  return fields;
}

template <class T>
std::vector<T> list_of(const std::string& text) {
  std::vector<T> list;
  for (const std::string& field : fields_of(text, ',')) {
    list.push_back(static_cast<T>(std::is_integral_v<T> ? std::stold(field) : std::stod(field)));
  }
  return list;
}

template <class List>
std::string commas(const List& list) {
  std::string text;
  for (const auto& element : list) text += formatted("{}{}", text.empty() ? "" : ",", element);
  return text;
}

std::optional<std::string> between(const std::string& word, char open, char close) {
  const size_t start = word.find(open);
  if (start == std::string::npos) return std::nullopt;
  return word.substr(start + 1, word.find(close) - start - 1);
}

DType dtype_named(const std::string& name, DType otherwise) {
  if (name.empty()) return otherwise;
  for (int number = 1; number <= static_cast<int>(DType::Int2); ++number) {
    if (dtype_name(static_cast<DType>(number)) == name) return static_cast<DType>(number);
  }
  raise(ErrorCode::InvalidArgument, "there is no type {}", name);
}

ValueId read_input(Graph& graph, const std::string& word) {
  if (word == "_") return kNone;
  const std::optional<std::string> dims = between(word, '[', ']');
  const std::optional<std::string> elements = between(word, '{', '}');
  const DType dtype =
      dtype_named(word.substr(0, word.find_first_of("[{")), dims ? DType::Float32 : DType::Int64);
  if (!elements) {
    graph.inputs.push_back(graph.add_value({.dtype = dtype, .shape = list_of<int64_t>(*dims)}));
    return graph.inputs.back();
  }
  const std::vector<double> numbers = list_of<double>(*elements);
  const Shape shape = dims ? list_of<int64_t>(*dims) : Shape{std::ssize(numbers)};
  return graph.add_constant(dtype == DType::Int64
                                ? make_constant(shape, list_of<int64_t>(*elements))
                                : constant_from(dtype, shape, numbers));
}

Attribute read_attribute(const Node& node, const std::string& name, const std::string& value) {
  Attribute attribute{.name = name};
  if (const ops::Operator* op = ops::find_operator(node)) {
    for (const ops::AttributeForm& form : op->attributes) {
      if (form.attribute.name == name) attribute.type = form.attribute.type;
    }
  }
  switch (attribute.type) {
    case AttributeType::Float:
    case AttributeType::Floats:
      attribute.floats = list_of<float>(value);
      break;
    case AttributeType::String:
      attribute.strings = {value};
      break;
    case AttributeType::Strings:
      attribute.strings = fields_of(value, ',');
      break;
    case AttributeType::Tensor: {
      Graph scratch;
      attribute.tensor = scratch.value(read_input(scratch, value)).constant;
      break;
    }
    default:
      attribute.ints = list_of<int64_t>(value);
  }
  return attribute;
}

std::string type_and_shape(const Value& value) {
  std::string dims = shape_text(value.shape.value_or(Shape()));
  std::erase(dims, ' ');
  return std::string(value.dtype == DType::Float32 ? "" : dtype_name(value.dtype)) + dims;
}

std::string elements_text(const Constant& constant) {
  return formatted("{{{}}}", constant.dtype == DType::Int64 ? commas(integers_of(constant))
                                                            : commas(numbers_of(constant)));
}

}  // namespace

ConstantPtr constant_from(DType dtype, Shape shape, const std::vector<double>& numbers) {
  std::string bytes;
  for (const double number : numbers) bytes += make_scalar(dtype, number)->bytes.text();
  return make_constant(dtype, std::move(shape), copy_bytes(bytes.data(), bytes.size()));
}

OneNode read_node(std::string_view text) {
  const std::vector<std::string> words = fields_of(std::string(text), ' ');
  OneNode example{.graph = {}, .node = {.name = "n", .op = words[0], .origins = {0}}};
  Node& node = example.node;
  if (const size_t colons = node.op.find("::"); colons != std::string::npos) {
    node.domain = node.op.substr(0, colons);
    node.op.erase(0, colons + 2);
    node.version = 1;
  }
  int outputs = 1;
  for (const std::string& word : std::span(words).subspan(1)) {
    const size_t equals = word.find('=');
    if (equals == std::string::npos) {
      node.inputs.push_back(read_input(example.graph, word));
    } else if (word.starts_with("outputs=")) {
      outputs = std::stoi(word.substr(equals + 1));
    } else {
      node.attributes.push_back(
          read_attribute(node, word.substr(0, equals), word.substr(equals + 1)));
    }
  }
  for (int i = 0; i < outputs; ++i) node.outputs.push_back(example.graph.add_value({}));
  example.graph.outputs = node.outputs;
  return example;
}

std::string node_text(const OneNode& example) {
  const Node& node = example.node;
  std::string text = node.domain.empty() ? node.op : node.domain + "::" + node.op;
  for (const ValueId id : node.inputs) {
    text += " " + (id == kNone ? "_" : type_and_shape(example.graph.value(id)));
    if (id != kNone && example.graph.value(id).constant) {
      text += elements_text(*example.graph.value(id).constant);
    }
  }
  for (const Attribute& attribute : node.attributes) {
    text += formatted(" {}={}{}{}", attribute.name, commas(attribute.ints),
                      commas(attribute.floats), commas(attribute.strings));
    if (attribute.tensor) {
      text += std::string(dtype_name(attribute.tensor->dtype)) + elements_text(*attribute.tensor);
    }
  }
  return node.outputs.size() == 1 ? text : formatted("{} outputs={}", text, node.outputs.size());
}

Status normalise_and_infer(OneNode& example) {
  return attempt([&] {
    normalise(example.node);
    infer(example.graph, example.node);
  });
}

std::string outputs_text(const OneNode& example) {
  std::vector<std::string> outputs;
  outputs.reserve(example.node.outputs.size());
  for (const ValueId id : example.node.outputs) {
    outputs.push_back(id == kNone ? "_" : type_and_shape(example.graph.value(id)));
  }
  return join(outputs, " ");
}

std::string inferred(std::string_view text) {
  OneNode example = read_node(text);
  const Status status = normalise_and_infer(example);
  return status ? outputs_text(example) : status.error().message;
}

std::vector<Tensor> random_inputs(const Graph& graph, unsigned seed) {
  std::mt19937 random(seed);
  std::uniform_real_distribution<double> uniform(-1, 1);
  std::vector<Tensor> inputs;
  for (const ValueId id : graph.inputs) {
    const Value& value = graph.value(id);
    const bool is_float = dtype_name(value.dtype).find("float") != std::string_view::npos;
    std::vector<double> numbers(element_count(*value.shape).get());
    if (value.dtype == DType::String) {
      std::vector<std::string> texts(numbers.size());
      for (std::string& text : texts) text = std::to_string(random() % 3);
      inputs.push_back(Tensor::strings(*value.shape, texts).get());
      continue;
    }
    for (double& number : numbers) {
      number = is_float ? uniform(random) : static_cast<double>(random() % 2);
    }
    inputs.push_back(constant_from(value.dtype, *value.shape, numbers)->tensor());
  }
  return inputs;
}

Result<std::vector<Tensor>> run_on_portable(const Graph& graph, const std::vector<Tensor>& inputs) {
  static const Host host =
      Host::open({.plugin_dirs = {build_dir() / "lib/tenon/plugins"}, .use = {"portable"}}).get();
  const std::string bytes = export_onnx(graph);
  const Result<Program> program = Program::from_bytes(std::as_bytes(std::span(bytes)));
  if (!program) return program.error();
  const Result<Method> method = program->load_method(host);
  if (!method) return method.error();
  return method->run(inputs);
}

}  // namespace tenon::test
