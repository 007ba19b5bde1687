// tenon run
#include "base/answers.hpp"
#include "base/elements.hpp"
#include "base/error.hpp"
#include "model_job.hpp"
#include "onnx/tensor_file.hpp"
#include "terminal.hpp"

namespace tenon::cli {
namespace {

// The start of a value. The items of a sequence get a share of the room.
std::string first_elements(const Tensor& value, size_t room = 8) {
  constexpr size_t kItemsShown = 2;
  const bool is_sequence = value.dtype() == DType::Sequence;
  size_t count = value.size();
  if (is_container(value.dtype())) count = is_sequence ? value.items().size() : value.keys().size();
  const size_t shown = std::min(count, is_sequence ? kItemsShown : room);
  std::vector<std::string> texts(shown);
  for (size_t i = 0; i < shown; ++i) {
    if (is_sequence) {
      texts[i] = '[' + first_elements(value.items()[i], room / kItemsShown) + ']';
    } else if (value.dtype() == DType::Map) {
      texts[i] = element_text(value.keys(), i) + '=' + element_text(value.values(), i);
    } else {
      texts[i] = element_text(value, i);
    }
  }
  if (count > shown) texts.emplace_back("...");
  return join(texts, " ");
}

std::string encoded_output(const Tensor& tensor, const std::string& name, std::string_view format,
                           bool is_optional) {
  if (format == "pb") return to_value_proto(tensor, name, is_optional);
  Result<std::string> bytes = to_npy(tensor);
  if (bytes) return std::move(*bytes);
  raise(bytes.error().code, "output {}: {}; use --output-format pb", in_quotes(name),
        bytes.error().message);
}

int run_model(const Arguments& arguments) {
  const std::string format = arguments.one("--output-format", "npy");
  if (format != "npy" && format != "pb") {
    bad_usage("--output-format is npy or pb, not " + in_quotes(format));
  }
  const ModelJob job(arguments);
  const NamedTensors inputs = job.named_inputs();
  const Method method = job.load();
  const std::vector<Tensor> outputs = method.run(inputs).get();

  std::vector<OutputFile> files = job.trace_files();
  boost::json::array listed;
  std::vector<std::vector<std::string>> rows;
  for (size_t i = 0; i < outputs.size(); ++i) {
    const Tensor& output = outputs[i];
    const std::string& name = method.meta().outputs()[i].name;
    boost::json::object entry = {
        {"name", name},
        {"dtype", dtype_name(output.dtype())},
        {"shape", boost::json::array(output.shape().begin(), output.shape().end())}};
    if (output.dtype() == DType::Sequence) entry["length"] = output.items().size();
    rows.push_back({coloured(Colour::Bold, printable(name)), type_and_shape(output)});
    if (arguments.has("--output-dir")) {
      // NumPy has no file for a container.
      const std::string own_format = is_container(output.dtype()) ? "pb" : format;
      const auto path = std::filesystem::path(arguments.one("--output-dir")) /
                        formatted("output_{}.{}", i, own_format);
      files.push_back({path, encoded_output(output, name, own_format,
                                            method.meta().content_of(name).optional)});
      entry["file"] = path.native();
      rows.back().push_back(printable(path.native()));
    }
    rows.back().push_back(first_elements(output));
    listed.push_back(std::move(entry));
  }
  write_output_files(files);

  if (arguments.json()) {
    print_result_json({{"outputs", listed}, {"backends", used_backends_json(method)}});
  } else {
    print_columns(rows);
    print_line("ran on " + used_backends_text(method));
  }
  return kDone;
}

const Registration kRunCommand([] {
  return Command{
      .name = "run",
      .summary = "Run a model",
      .examples = {"tenon run model.onnx --input x=x.npy --output-dir out",
                   "tenon run model.onnx --random-inputs --shape ids=1x128 --trace trace.json"},
      .parameters = model_job_parameters(
          {{"--output-dir", "Write output_0.npy, output_1.npy, ... here", Arity::One, "DIR"},
           {"--output-format", "npy (the default) or pb", Arity::One, "FORMAT"},
           trace_parameter()}),
      .takes_model = true,
      .run = run_model};
});

}  // namespace
}  // namespace tenon::cli
