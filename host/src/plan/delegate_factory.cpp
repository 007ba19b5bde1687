#include "plan/delegate_factory.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "plan/region_key.hpp"
#include "platform/files.hpp"

namespace tenon {
namespace {

constexpr std::string_view kNeverCompile = R"(the config says "compile": "never")";

Refusal judge_origin(const OpenBackend& backend, const SavedBackend& saved) {
  if (saved.version != backend.manifest->version) {
    return formatted("made by version {}, not {}", printable(saved.version),
                     backend.manifest->version);
  }
  if (saved.fingerprint != backend.instance->traits().fingerprint) {
    return formatted("made for device {}, not {}", in_quotes(saved.fingerprint),
                     in_quotes(backend.instance->traits().fingerprint));
  }
  return {};
}

// Once packed, weights are rarely read again, and need not count against the process.
auto source_releaser(const HeldView& region) {
  std::unordered_map<uint64_t, const Constant*> large;
  for (const ValueId id : region.view.value_ids()) {
    const Constant* constant = region.graph->value(id).constant.get();
    if (constant != nullptr && constant->bytes.size() > kSmallConstantBytes) {
      large[constant->id] = constant;
    }
  }
  return [large = std::move(large)](std::span<const uint64_t> ids) {
    for (const uint64_t id : ids) {
      if (const auto found = large.find(id); found != large.end())
        release_mapped_pages(found->second->bytes);
    }
  };
}

}  // namespace

Refusal judge_blob(const OpenBackend& backend, const SavedBackend& saved, const SavedBlob& blob) {
  if (!blob.section.intact()) return "damaged";
  if (backend.instance->traits().judges_blobs) return backend.instance->accepts_blob(blob.tag);
  return judge_origin(backend, saved);
}

Refusal judge_constants(const OpenBackend& backend, const SavedBackend& saved) {
  if (saved.constants.empty()) return {};
  if (Refusal refusal = judge_origin(backend, saved)) return refusal;
  if (saved.build_id != backend.build_id) return "made by another build of the plugin";
  return {};
}

OptionSet compile_options_of(const OpenBackend& backend) {
  OptionSet options = backend.options;
  std::erase_if(options, [](const auto& option) { return option.stage != OptionStage::Compile; });
  return options;
}

DelegateFactory::DelegateFactory(const OpenBackend& backend, MethodSetup setup)
    : backend_(backend),
      setup_(std::move(setup)),
      options_(std::make_shared<const OptionView>(backend.options)),
      compile_options_(std::make_shared<const OptionView>(backend.options, OptionStage::Compile)) {}

void DelegateFactory::offer_saved(std::shared_ptr<const SavedBackend> saved) {
  for (const EffectiveOption& now : compile_options_of(backend_)) {
    const auto then = std::ranges::find(saved->compile_options, now.key, &EffectiveOption::key);
    // A later version of the plugin may have added the option, and its default changes nothing.
    if (then == saved->compile_options.end() ? now.source != "default" : then->value != now.value)
      return;
  }
  saved_ = std::move(saved);
}

Result<Blob> DelegateFactory::blob_for(const TenonGraph& region) {
  Backend& instance = *backend_.instance;
  std::string lack = "there is no stored blob for this region";
  if (saved_) {
    const auto found = saved_->blobs.find(region_key(region, instance.traits().dynamic_shapes));
    if (found != saved_->blobs.end()) {
      const Refusal refusal = judge_blob(backend_, *saved_, found->second);
      if (!refusal) return Blob{found->second.section.bytes, found->second.tag};
      lack = formatted("the stored blob cannot be used ({})", *refusal);
      *rebuilt_ = true;
      if (!backend_.settings.never_compile) {
        setup_.services->log.notice(formatted("{}: {}; compiling again", backend_.id(), lack));
      }
    }
  }
  if (backend_.settings.never_compile) {
    return make_error(ErrorCode::Unsupported, "{}, and {}", lack, kNeverCompile);
  }
  const TraceScope trace(setup_.services->tracer, "compile", backend_.id());
  Result<Blob> blob = instance.compile(region, *compile_options_);
  if (!blob) return at_place("compile failed", blob.error());
  return blob;
}

Status DelegateFactory::allow_saved_constants(InitRequest& request) {
  if (!saved_ || saved_->constants.empty()) return {};
  const bool never = backend_.settings.never_compile;
  if (const Refusal refusal = judge_constants(backend_, *saved_)) {
    *rebuilt_ = true;
    if (!never) return {};
    return make_error(ErrorCode::Unsupported, "its packed constants were {}, and {}", *refusal,
                      kNeverCompile);
  }
  request.find_saved = [saved = saved_, rebuilt = rebuilt_, services = setup_.services,
                        never](const Digest& key) -> std::optional<SharedBytes> {
    const auto found = saved->constants.find(key);
    if (found == saved->constants.end()) return {};
    if (found->second.intact()) return found->second.bytes;
    if (never)
      raise(ErrorCode::InvalidModel, "a packed constant is damaged, and {}", kNeverCompile);
    *rebuilt = true;
    services->log.warning_once(saved->id + ": a stored packed constant is damaged; packing again");
    return {};
  };
  return {};
}

Result<std::shared_ptr<DelegatePool>> DelegateFactory::new_pool(
    const std::shared_ptr<const HeldView>& region) {
  InitRequest request{.graph = {region, &region->view.raw()},
                      .options = options_,
                      .model_name = setup_.scope.model,
                      .method_name = setup_.scope.method,
                      .threads = static_cast<size_t>(setup_.services->threads.total())};
  request.on_filled = source_releaser(*region);
  TENON_TRY(allow_saved_constants(request));
  if (backend_.instance->traits().compiles) {
    Result<Blob> blob = blob_for(*request.graph);
    TENON_TRY(blob);
    request.blob = std::move(*blob);
  }
  auto pool = std::make_shared<DelegatePool>(backend_.instance, std::move(request), setup_.kept);
  if (setup_.compiling && backend_.manifest->offline_compile) return pool;
  if (const Status status = pool->init(); !status) return at_place("init failed", status.error());
  return pool;
}

Result<std::shared_ptr<DelegatePool>> DelegateFactory::pool_for(
    const std::shared_ptr<const HeldView>& region) {
  const Digest key = region_key(region->view.raw(), backend_.instance->traits().dynamic_shapes);
  if (auto pool = pools_.find(key)) return pool;
  const TraceScope trace(setup_.services->tracer, "init", backend_.id());
  auto pool = new_pool(region);
  if (pool) pools_.put(key, *pool);
  return pool;
}

}  // namespace tenon
