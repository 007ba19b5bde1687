#include "provider.hpp"

#include <charconv>
#include <sstream>

#include "fused_node.hpp"
#include "status.hpp"

namespace tenon::provider {
namespace {

std::vector<std::string> split(const std::string& list, char separator) {
  std::vector<std::string> items;
  std::istringstream text(list);
  for (std::string item; std::getline(text >> std::ws, item, separator);) items.push_back(item);
  return items;
}

[[noreturn]] void bad_option(const std::string& key, const std::string& why) {
  throw Exception(
      {ErrorCode::InvalidArgument, std::string(kProviderName) + ": option \"" + key + "\" " + why});
}

void read_option(const std::string& key, const std::string& value, HostOptions& host,
                 std::string& model_name) {
  if (key == "config" || key == "config_file") {
    host.config_file = value;
  } else if (key == "name") {
    model_name = value;
  } else if (key == "plugin_dirs") {
    for (const std::string& folder : split(value, ':')) host.plugin_dirs.emplace_back(folder);
  } else if (key == "use") {
    host.use = split(value, ',');
  } else if (key == "prefer") {
    host.prefer = split(value, ',');
  } else if (key == "set") {
    host.set = split(value, ';');
  } else if (key == "fallback") {
    host.fallback = value == "1" || value == "true" || value == "True";
    if (!*host.fallback && value != "0" && value != "false" && value != "False") {
      bad_option(key, "must be 0 or 1");
    }
  } else if (key == "threads") {
    const char* end = value.data() + value.size();
    const auto read = std::from_chars(value.data(), end, host.threads);
    if (read.ec != std::errc() || read.ptr != end) bad_option(key, "must be a whole number");
  } else {
    bad_option(key, "is not one of config, name, plugin_dirs, use, prefer, fallback, set, threads");
  }
}

}  // namespace

Provider::Provider(const OrtSessionOptions* options, const OrtLogger* logger)
    : OrtEp{}, logger_(logger) {
  HostOptions host;
  host.log = [this](LogLevel level, std::string_view message) { log(level, message); };
  host.standby = false;  // ONNX Runtime itself stands by
  OrtKeyValuePairs* entries = nullptr;
  Ort::ThrowOnError(Ort::GetApi().GetSessionOptionsConfigEntries(options, &entries));
  constexpr std::string_view kPrefix = "ep.tenonexecutionprovider.";
  for (const auto& [key, value] : Ort::KeyValuePairs(entries).GetKeyValuePairs()) {
    if (key.starts_with(kPrefix)) read_option(key.substr(kPrefix.size()), value, host, model_name_);
  }
  // The application expects ONNX Runtime's reading.
  host.set.insert(host.set.begin(), "portable.fractional_corners=whole");
  host_ = Host::open(host).get();

  ort_version_supported = ORT_API_VERSION;
  GetName = [](const OrtEp*) noexcept { return kProviderName; };
  GetCapability = [](OrtEp* self, const OrtGraph* graph, OrtEpGraphSupportInfo* support) noexcept {
    return status_of(
        [&] { static_cast<Provider*>(self)->claim_nodes(Ort::ConstGraph(graph), support); });
  };
  Compile = [](OrtEp* self, const OrtGraph** graphs, const OrtNode** nodes, size_t count,
               OrtNodeComputeInfo** made, OrtNode** /*ep_context_nodes*/) noexcept {
    return status_of([&] {
      std::vector<std::unique_ptr<FusedNode>> all(count);
      for (size_t i = 0; i < count; ++i) {
        all[i] = std::make_unique<FusedNode>(
            Ort::ConstNode(nodes[i]),
            static_cast<Provider*>(self)->method_for(Ort::ConstGraph(graphs[i])));
      }
      for (size_t i = 0; i < count; ++i) made[i] = all[i].release();
    });
  };
  ReleaseNodeComputeInfos = [](OrtEp*, OrtNodeComputeInfo** made, size_t count) noexcept {
    for (OrtNodeComputeInfo* each : std::span(made, count)) {
      const std::unique_ptr<FusedNode> owned(static_cast<FusedNode*>(each));
    }
  };
}

void Provider::log(LogLevel level, std::string_view message) const {
  constexpr OrtLoggingLevel kLevels[] = {ORT_LOGGING_LEVEL_VERBOSE, ORT_LOGGING_LEVEL_INFO,
                                         ORT_LOGGING_LEVEL_WARNING, ORT_LOGGING_LEVEL_ERROR};
  const Ort::Status ignored(Ort::GetApi().Logger_LogMessage(
      logger_, kLevels[static_cast<size_t>(level)], std::string(message).c_str(), "tenon", 0, ""));
}

Claimer Provider::claimer_for(const Ort::ConstGraph& graph) const {
  std::string name = model_name_;
  if (name.empty()) name = std::filesystem::path(graph.GetModelPath()).stem();
  const auto on_left = [this](const Ort::ConstNode& node, const std::string& reason) {
    log(LogLevel::Notice, "leaves a " + node.GetOperatorType() + " to ONNX Runtime: " + reason);
  };
  return {*host_, name.empty() ? "model" : name, on_left};
}

void Provider::claim_nodes(const Ort::ConstGraph& graph, OrtEpGraphSupportInfo* support) {
  const auto fuse = [&](const Nodes& nodes) {
    // Tenon has the weights from now on, so ONNX Runtime may free its own.
    const OrtNodeFusionOptions fusion = {ORT_API_VERSION, true};
    const std::vector<const OrtNode*> raw(nodes.begin(), nodes.end());
    Ort::ThrowOnError(Ort::GetEpApi().EpGraphSupportInfo_AddNodesToFuse(support, raw.data(),
                                                                        raw.size(), &fusion));
  };
  claimed_.clear();
  std::vector<Claim> claims;
  try {
    claims = claimer_for(graph).claim(graph);
  } catch (const Exception&) {
    // A failure here is only logged, and the session would run without Tenon. One in Compile ends
    // it.
    failure_ = std::current_exception();
    return fuse(graph.GetNodes());
  }
  for (Claim& claim : claims) {
    fuse(claim.nodes);
    claimed_.emplace(key_of(claim.nodes), std::move(claim.method));
  }
}

// ONNX Runtime compiles a graph's claims before it offers the next graph, but does not promise to.
Method Provider::method_for(const Ort::ConstGraph& fused) {
  if (failure_) std::rethrow_exception(failure_);
  const Nodes nodes = fused.GetNodes();
  auto entry = claimed_.extract(key_of(nodes));
  return entry ? std::move(entry.mapped()) : claimer_for(fused).load(fused, nodes).get();
}

}  // namespace tenon::provider
