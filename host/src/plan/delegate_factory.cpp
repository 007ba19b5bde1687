#include "plan/delegate_factory.hpp"

#include "base/error.hpp"
#include "plan/region_key.hpp"
#include "platform/files.hpp"

namespace tenon {
namespace {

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

DelegateFactory::DelegateFactory(const OpenBackend& backend, MethodSetup setup)
    : backend_(backend),
      setup_(std::move(setup)),
      options_(std::make_shared<const OptionView>(backend.options)),
      compile_options_(std::make_shared<const OptionView>(backend.options, OptionStage::Compile)),
      saved_(backend, setup_.services) {}

Blob DelegateFactory::blob_for(const TenonGraph& region) {
  if (std::optional<Blob> stored = saved_.find_blob(region)) return std::move(*stored);
  const TraceScope trace(setup_.services->tracer, "compile", backend_.id());
  Result<Blob> blob = backend_.instance->compile(region, *compile_options_);
  if (!blob) throw Exception(at_place("compile failed", blob.error()));
  return std::move(*blob);
}

Result<std::shared_ptr<DelegatePool>> DelegateFactory::new_pool(
    const std::shared_ptr<const HeldView>& region) {
  const TraceScope trace(setup_.services->tracer, "init", backend_.id());
  return guarded([&]() -> Result<std::shared_ptr<DelegatePool>> {
    InitRequest request{.graph = {region, &region->view.raw()},
                        .options = options_,
                        .model_name = setup_.scope.model,
                        .method_name = setup_.scope.method,
                        .threads = static_cast<size_t>(setup_.services->threads.total())};
    request.on_filled = source_releaser(*region);
    saved_.offer_constants(request);
    if (backend_.instance->traits().compiles) request.blob = blob_for(*request.graph);
    auto pool = std::make_shared<DelegatePool>(backend_.instance, std::move(request), setup_.kept);
    if (!setup_.compiling || !backend_.manifest->offline_compile) pool->init();
    return pool;
  });
}

Result<std::shared_ptr<DelegatePool>> DelegateFactory::pool_for(
    const std::shared_ptr<const HeldView>& region) {
  const BackendTraits& traits = backend_.instance->traits();
  // Each of a program's shapes may want its weights packed in another way, which only init does.
  const bool packs_each_shape = setup_.compiling && traits.check_ignores_shapes && !traits.compiles;
  const Digest key = region_key(region->view.raw(), traits.dynamic_shapes && !packs_each_shape);
  const KeyedLock::Held making(making_, key);
  {
    const std::lock_guard lock(mutex_);
    if (auto pool = pools_.find(key)) return pool;
  }
  auto pool = new_pool(region);
  const std::lock_guard lock(mutex_);
  if (pool) pools_.put(key, *pool);
  return pool;
}

}  // namespace tenon
