#include "onnx/import.hpp"

#include <protozero/exception.hpp>

#include "base/error.hpp"
#include "onnx/file_kind.hpp"
#include "onnx/graph_reader.hpp"

namespace tenon {
namespace {

constexpr int64_t kNewestIr = 13;

void warn_of_newer_versions(const onnx::ModelMessage& message, Model& model) {
  if (message.ir_version > kNewestIr) {
    model.warnings.push_back(
        formatted("the model has IR version {}; it is read as version {}, the newest known",
                  message.ir_version, kNewestIr));
  }
  if (const auto opset = message.opsets.find("");
      opset != message.opsets.end() && opset->second > kOpset) {
    model.warnings.push_back(
        formatted("the model has opset {}; its operators run as in opset {}, the newest known",
                  opset->second, kOpset));
  }
}

// Only asked once reading has failed, so that a guess can never refuse a model.
Error explain_unreadable(const SharedBytes& bytes, Error error) {
  const auto expected = [](std::string_view found) {
    return make_error(ErrorCode::InvalidModel, "expected an ONNX model, but the file is {}", found);
  };
  if (bytes.size() == 0) return expected("empty (truncated to 0 bytes)");
  if (const onnx::FileKind kind = onnx::foreign_kind(bytes.text()); !kind.what.empty()) {
    return expected(formatted("{}: {}", kind.what, kind.advice));
  }
  // Writers put the IR version first.
  return bytes.text().starts_with('\x08') ? std::move(error) : expected("in another format");
}

}  // namespace

Result<Model> import_onnx(const SharedBytes& bytes, const std::filesystem::path& file) {
  std::optional<onnx::ModelMessage> message;
  Error error;
  try {
    message = onnx::decode_model(bytes.text());
    Model model = onnx::GraphReader(*message, bytes, file).read();
    warn_of_newer_versions(*message, model);
    return model;
  } catch (const protozero::exception&) {
    error = make_error(ErrorCode::InvalidModel,
                       "expected an ONNX model, but the file is damaged or holds something else");
  } catch (const std::exception&) {
    error = current_error();
  }
  return message ? error : explain_unreadable(bytes, std::move(error));
}

}  // namespace tenon
