// The onnxruntime backend: each region is written as ONNX, and is a session of its own.
#include <tenon/kit/limits.hpp>

#include "limits.hpp"
#include "providers.hpp"
#include "session.hpp"

namespace tenon::ort {

class OnnxRuntimeBackend final : public kit::OnnxBackend {
 public:
  explicit OnnxRuntimeBackend(const plugin::OpenContext& context)
      : OnnxBackend({kit::OnnxWeights::ByName}),
        log_(context.logger()),
        runtime_(Runtime::at(path_in(context, "library"))),
        providers_(runtime_, context),
        entries_(kit::read_key_values(context.options(), "session_options")),
        cpu_nodes_(providers_.has("CPU") ? "allow"
                                         : context.options().get_string("cpu_nodes").get()),
        shapes_(context.options().get_string("shapes").get()) {
    if (!context.options().get_string("custom_ops_library").get().empty()) {
      custom_ops_ = path_in(context, "custom_ops_library");
    }
  }

  // A provider finds its device, and reads its options, only when a session is made.
  static plugin::Verdict is_available(const plugin::OpenContext& context) {
    const OnnxRuntimeBackend backend(context);
    const Runtime& runtime = backend.runtime_;
    const std::string model = kit::trial_onnx_model();
    runtime.make(runtime.api().ReleaseSession, runtime.api().CreateSessionFromArray, runtime.env(),
                 model.data(), model.size(), backend.options_for(Purpose::AskProviders, 1).get());
    return plugin::accept();
  }

  plugin::Description describe() const override {
    plugin::Description description;
    description.text = "ONNX Runtime " + runtime_.version() + " on " + providers_.names();
    description.fingerprint = description.text;
    const bool needs_static = providers_.has("QNN") || providers_.has("VitisAI");
    description.dynamic_shapes = shapes_ == "auto" ? !needs_static : shapes_ == "dynamic";
    description.check_ignores_shapes = description.dynamic_shapes;
    // DirectML's documentation allows one run at a time.
    description.reentrant = !providers_.has("Dml");
    description.strings = true;
    return description;
  }

  std::vector<plugin::Pattern> patterns() const override {
    std::vector<plugin::Pattern> all = {{"onnx", "*"},
                                        {"ml", "ai.onnx.ml::*"},
                                        {"microsoft", "com.microsoft::*"},
                                        {"nchwc", "com.microsoft.nchwc::*"}};
    if (!custom_ops_.empty() || providers_.names() != kCpuProvider)
      all = {all[0], {"other", "*::*"}};
    return all;
  }

  plugin::Verdict check(const plugin::Match& match, const plugin::CompileContext&) const override {
    return check_node(match.root(), providers_.names() == kCpuProvider);
  }

  // A provider may take minutes to compile, so it is asked only where its answer matters.
  void try_model(const kit::OnnxModel& model, const kit::OnnxLoad& /*how*/) override {
    if (cpu_nodes_ != "decline") {
      try {
        const Session on_cpu(runtime_, options_for(Purpose::AskCpu, 1).get(), model);
        return;
      } catch (const plugin::Failure&) {
        if (providers_.names() == kCpuProvider) throw;
      }
    }
    const Session session(runtime_, options_for(Purpose::AskProviders, 1).get(), model);
    if (cpu_nodes_ == "decline" && !session.operators_on_cpu().empty()) {
      throw plugin::Failure(plugin::decline(providers_.names() + " leaves it to the CPU"));
    }
  }

  std::unique_ptr<kit::OnnxSession> load(const kit::OnnxModel& model,
                                         const kit::OnnxLoad& how) override {
    const Owned<OrtSessionOptions> options = options_for(Purpose::Run, how.threads);
    const std::string_view level = how.options.get_string("optimization").get();
    runtime_.check(runtime_.api().SetSessionGraphOptimizationLevel(
        options.get(), level == "all"        ? ORT_ENABLE_ALL
                       : level == "extended" ? ORT_ENABLE_EXTENDED
                       : level == "basic"    ? ORT_ENABLE_BASIC
                                             : ORT_DISABLE_ALL));
    auto session = std::make_unique<Session>(runtime_, options.get(), model);
    if (cpu_nodes_ != "allow") report_cpu_nodes(*session);
    return session;
  }

 private:
  enum class Purpose { AskCpu, AskProviders, Run };

  static std::filesystem::path path_in(const plugin::OpenContext& context, const char* option) {
    return std::filesystem::path(context.folder()) / context.options().get_string(option).get();
  }

  // Its errors are also returned, and its warnings are about a graph that the user never wrote.
  static void relay_log(void* self, OrtLoggingLevel /*level*/, const char* /*category*/,
                        const char* /*id*/, const char* /*place*/, const char* message) {
    static_cast<const OnnxRuntimeBackend*>(self)->log_.debug(message);
  }

  Owned<OrtSessionOptions> options_for(Purpose purpose, size_t threads) const {
    const OrtApi& api = runtime_.api();
    Owned<OrtSessionOptions> owned =
        runtime_.make(api.ReleaseSessionOptions, api.CreateSessionOptions);
    OrtSessionOptions* options = owned.get();
    runtime_.check(api.SetIntraOpNumThreads(options, static_cast<int>(threads)));
    runtime_.check(
        api.SetUserLoggingFunction(options, relay_log, const_cast<OnnxRuntimeBackend*>(this)));
    runtime_.check(api.SetSessionGraphOptimizationLevel(options, ORT_DISABLE_ALL));
    kit::KeyValues entries = entries_;
    // Each region has threads of its own, which must not spin while another region runs.
    entries.emplace("session.force_spinning_stop", "1");
    if (kit::cpu_saturates()) entries.emplace("session.x64quantprecision", "1");
    if (purpose != Purpose::Run) entries["session.disable_prepacking"] = "1";
    if (cpu_nodes_ != "allow") entries["session.record_ep_graph_assignment_info"] = "1";
    for (const auto& [key, value] : entries) {
      runtime_.check(api.AddSessionConfigEntry(options, key.c_str(), value.c_str()));
    }
    if (!custom_ops_.empty()) {
      runtime_.check(api.RegisterCustomOpsLibrary_V2(options, custom_ops_.c_str()));
    }
    if (purpose != Purpose::AskCpu) providers_.append_to(options);
    return owned;
  }

  void report_cpu_nodes(const Session& session) const {
    std::string list;
    for (const auto& [op, count] : session.operators_on_cpu()) {
      list += (list.empty() ? "" : ", ") + std::to_string(count) + ' ' + op;
    }
    if (list.empty()) return;
    log_.warning(providers_.names() + " leaves nodes to ONNX Runtime's CPU provider: " + list +
                 "; see the option \"cpu_nodes\"");
  }

  plugin::Logger log_;
  Runtime& runtime_;
  Providers providers_;
  kit::KeyValues entries_;
  std::string cpu_nodes_;
  std::string shapes_;
  std::filesystem::path custom_ops_;
};

}  // namespace tenon::ort

TENON_PLUGIN(tenon::ort::OnnxRuntimeBackend)
