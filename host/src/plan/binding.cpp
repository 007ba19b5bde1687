#include "plan/binding.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "plan/region_key.hpp"
#include "platform/files.hpp"

namespace tenon {
namespace {

constexpr std::string_view kNeverCompile = R"(the config says "compile": "never")";

Refusal judge_origin(const Contender& contender, const SavedBackend& saved) {
  if (saved.version != contender.manifest->version) {
    return formatted("made by version {}, not {}", printable(saved.version),
                     contender.manifest->version);
  }
  if (saved.fingerprint != contender.backend->traits().fingerprint) {
    return formatted("made for device {}, not {}", in_quotes(saved.fingerprint),
                     in_quotes(contender.backend->traits().fingerprint));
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

Refusal judge_blob(const Contender& contender, const SavedBackend& saved, const SavedBlob& blob) {
  if (!blob.section.intact()) return "damaged";
  if (contender.backend->traits().judges_blobs) return contender.backend->accepts_blob(blob.tag);
  return judge_origin(contender, saved);
}

Refusal judge_constants(const Contender& contender, const SavedBackend& saved) {
  if (saved.constants.empty()) return {};
  if (Refusal refusal = judge_origin(contender, saved)) return refusal;
  if (saved.build_id != contender.build_id) return "made by another build of the plugin";
  return {};
}

OptionSet compile_options_of(const Contender& contender) {
  OptionSet options = contender.options;
  std::erase_if(options, [](const auto& option) { return option.stage != OptionStage::Compile; });
  return options;
}

Binding::Binding(const Contender& contender, BindingSetup setup)
    : contender_(contender),
      setup_(std::move(setup)),
      options_(std::make_shared<const OptionView>(contender.options)),
      compile_options_(
          std::make_shared<const OptionView>(contender.options, OptionStage::Compile)) {}

void Binding::offer_saved(std::shared_ptr<const SavedBackend> saved) {
  for (const EffectiveOption& now : compile_options_of(contender_)) {
    const auto then = std::ranges::find(saved->compile_options, now.key, &EffectiveOption::key);
    // A later version of the plugin may have added the option, and its default changes nothing.
    if (then == saved->compile_options.end() ? now.source != "default" : then->value != now.value)
      return;
  }
  saved_ = std::move(saved);
}

Result<Blob> Binding::blob_for(const TenonGraph& region) {
  Backend& backend = *contender_.backend;
  std::string lack = "there is no stored blob for this region";
  if (saved_) {
    const auto found = saved_->blobs.find(region_key(region, backend.traits().dynamic_shapes));
    if (found != saved_->blobs.end()) {
      const Refusal refusal = judge_blob(contender_, *saved_, found->second);
      if (!refusal) return Blob{found->second.section.bytes, found->second.tag};
      lack = formatted("the stored blob cannot be used ({})", *refusal);
      *rebuilt_ = true;
      if (!contender_.settings.never_compile) {
        setup_.services->log.notice(formatted("{}: {}; compiling again", contender_.id(), lack));
      }
    }
  }
  if (contender_.settings.never_compile) {
    return make_error(ErrorCode::Unsupported, "{}, and {}", lack, kNeverCompile);
  }
  const TraceScope trace(setup_.services->tracer, "compile", contender_.id());
  Result<Blob> blob = backend.compile(region, *compile_options_);
  if (!blob) return at_place("compile failed", blob.error());
  return blob;
}

Status Binding::allow_saved_constants(InitRequest& request) {
  if (!saved_ || saved_->constants.empty()) return {};
  const bool never = contender_.settings.never_compile;
  if (const Refusal refusal = judge_constants(contender_, *saved_)) {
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

Result<std::shared_ptr<DelegatePool>> Binding::new_pool(
    const std::shared_ptr<const HeldView>& region) {
  InitRequest request{.graph = {region, &region->view.raw()},
                      .options = options_,
                      .model_name = setup_.scope.model,
                      .method_name = setup_.scope.method,
                      .threads = static_cast<size_t>(setup_.services->threads.total())};
  request.on_filled = source_releaser(*region);
  TENON_TRY(allow_saved_constants(request));
  if (contender_.backend->traits().compiles) {
    Result<Blob> blob = blob_for(*request.graph);
    TENON_TRY(blob);
    request.blob = std::move(*blob);
  }
  auto pool = std::make_shared<DelegatePool>(contender_.backend, std::move(request), setup_.kept);
  if (setup_.compiling && contender_.manifest->offline_compile) return pool;
  if (const Status status = pool->init(); !status) return at_place("init failed", status.error());
  return pool;
}

Result<std::shared_ptr<DelegatePool>> Binding::pool_for(
    const std::shared_ptr<const HeldView>& region) {
  const Digest key = region_key(region->view.raw(), contender_.backend->traits().dynamic_shapes);
  if (auto pool = pools_.find(key)) return pool;
  const TraceScope trace(setup_.services->tracer, "init", contender_.id());
  auto pool = new_pool(region);
  if (pool) pools_.put(key, *pool);
  return pool;
}

}  // namespace tenon
