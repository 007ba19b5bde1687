#include "onnx/import.hpp"
#include "platform/files.hpp"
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

Result<Program> read_program(const SharedBytes& bytes, const std::filesystem::path& file,
                             std::string name) {
  const std::string origin = printable(file.empty() ? name : file.native());
  if (is_program_file(bytes)) {
    Result<ProgramFile> program = read_program_file(bytes);
    if (!program) return at_place(origin, program.error());
    return Access::make<Program>(state_of(std::move(*program), origin));
  }
  if (file.extension() == ".tenon") {
    return make_error(ErrorCode::InvalidModel,
                      "{}: expected a Tenon program, but it does not start as one", origin);
  }
  Result<Model> model = import_onnx(bytes, file);
  if (!model) return at_place(origin, model.error());
  return Access::make<Program>(state_of(std::move(*model), std::move(name), origin));
}

}  // namespace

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
  return guarded([&] { return read_program(map_file(file).get(), file, file.stem()); });
}

Result<Program> Program::from_bytes(std::span<const std::byte> bytes, std::string name) {
  return guarded(
      [&] { return read_program(copy_bytes(bytes.data(), bytes.size()), {}, std::move(name)); });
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
