#include <map>

#include "onnx/import.hpp"
#include "platform/file_snapshot.hpp"
#include "runtime/arguments.hpp"
#include "runtime/inspection.hpp"
#include "runtime/method_state.hpp"
#include "runtime/public_call.hpp"
#include "store/program_file.hpp"

namespace tenon {
namespace {

std::shared_ptr<ProgramState> state_of(Model model, std::string name, std::string origin) {
  auto state = std::make_shared<ProgramState>();
  state->name = std::move(name);
  state->origin = std::move(origin);
  MethodMeta meta = describe_method(std::string(kDefaultMethod), model, {});
  state->methods.push_back({std::move(meta), std::move(model), nullptr});
  return state;
}

std::shared_ptr<ProgramState> state_of(ProgramFile file, std::string origin) {
  auto state = std::make_shared<ProgramState>();
  state->name = std::move(file.name);
  state->origin = std::move(origin);
  for (StoredMethod& method : file.methods) {
    MethodMeta meta = describe_method(method.name, method.model, method.saved.backend_ids());
    state->methods.push_back({std::move(meta), std::move(method.model),
                              std::make_shared<const SavedWork>(std::move(method.saved)),
                              std::move(method.unverified)});
  }
  return state;
}

using FilesRead = std::map<const FileSnapshot*, SharedBytes>;

void note_files(const Graph& graph, FilesRead& files) {
  const auto note = [&](const ConstantPtr& constant) {
    if (constant) files.try_emplace(FileSnapshot::holding(constant->bytes), constant->bytes);
  };
  for (const Value& value : graph.values) note(value.constant);
  for (const Node& node : graph.nodes) {
    for (const Attribute& attribute : node.attributes) {
      note(attribute.tensor);
      if (attribute.graph) note_files(*attribute.graph, files);
    }
  }
}

Program read_program(const SharedBytes& bytes, const std::filesystem::path& file,
                     std::string name) {
  const std::string origin = printable(file.empty() ? name : file.native());
  std::shared_ptr<ProgramState> state;
  try {
    if (is_program_file(bytes)) {
      state = state_of(read_program_file(bytes).get(), origin);
    } else if (file.extension() == ".tenon") {
      raise(ErrorCode::InvalidModel, "expected a Tenon program, but it does not start as one");
    } else {
      state = state_of(import_onnx(bytes, file).get(), std::move(name), origin);
    }
  } catch (const Exception& exception) {
    throw Exception(at_place(origin, exception.error()));
  }
  if (!file.empty()) state->file = std::filesystem::absolute(file);
  FilesRead files = {{FileSnapshot::holding(bytes), bytes}};
  for (const ProgramMethod& method : state->methods) note_files(method.model.graph, files);
  for (auto& [snapshot, part] : files) {
    if (snapshot != nullptr) state->files.push_back(std::move(part));
  }
  return Access::make<Program>(std::move(state));
}

}  // namespace

void ProgramState::require_intact() const {
  for (const SharedBytes& part : files) FileSnapshot::holding(part)->require_intact();
}

const ProgramMethod& ProgramState::method(std::string_view method_name) const {
  std::vector<std::string> names;
  for (const ProgramMethod& candidate : methods) {
    if (candidate.meta.name() == method_name) return candidate;
    names.push_back(in_quotes(candidate.meta.name()));
  }
  raise(ErrorCode::NotFound, "{} has no method {}, only {}", origin, in_quotes(method_name),
        join(names));
}

Program program_of(Model model, std::string name) {
  if (model.declared_outputs.empty()) {
    for (const ValueId id : model.graph.outputs) {
      model.declared_outputs.push_back(model.graph.value(id));
    }
  }
  std::string origin = printable(name);
  return Access::make<Program>(state_of(std::move(model), std::move(name), std::move(origin)));
}

Result<Program> Program::load(const std::filesystem::path& file) {
  return guarded([&]() -> Result<Program> {
    return read_program(FileSnapshot::read(file), file, file.stem());
  });
}

Result<Program> Program::from_bytes(std::span<const std::byte> bytes, std::string name) {
  return guarded([&]() -> Result<Program> {
    return read_program(FileSnapshot::copy(bytes), {}, std::move(name));
  });
}

const std::string& Program::name() const { return state_->name; }

std::vector<std::string> Program::method_names() const {
  std::vector<std::string> names;
  for (const ProgramMethod& method : state_->methods) names.push_back(method.meta.name());
  return names;
}

const std::string& Program::default_method() const {
  for (const ProgramMethod& method : state_->methods) {
    if (method.meta.name() == kDefaultMethod) return method.meta.name();
  }
  return state_->methods.front().meta.name();
}

Result<MethodMeta> Program::method_meta(std::string_view method) const {
  return guarded([&]() -> Result<MethodMeta> { return state_->method(method).meta; });
}

Result<Method> Program::load_method(const Host& host, std::string_view method,
                                    const LoadBackendOptionsMap& options,
                                    const LoadSettings& settings) const {
  return public_call(*Access::state(host)->services, [&] {
    auto state = std::make_shared<MethodState>(
        MethodLoad{state_, Access::state(host), std::string(method), options, settings});
    state->prepare_fixed_shapes();
    return Access::make<Method>(std::move(state));
  });
}

}  // namespace tenon
