#include "bridge/local_backend.hpp"

#include <cstring>

#include "base/error.hpp"
#include "bridge/abi_services.hpp"

namespace tenon {
namespace {

// `call` takes the error sink. A plugin that breaks the ABI by throwing is still survived.
template <class Call>
Status call_plugin(const Call& call) {
  const TextSink error;
  try {
    if (const TenonCode code = call(error.raw())) return error.as_error(code);
    return {};
  } catch (const std::exception& exception) {
    return make_error(ErrorCode::Failed, "exception: {}", printable(exception.what()));
  } catch (...) {
    return make_error(ErrorCode::Failed, "an exception of unknown type");
  }
}

Refusal refusal_of(const Status& status) {
  return status ? Refusal() : Refusal(status.error().message);
}

TenonOpenContext open_context(const OpenRequest& request, const BackendChannels& channels) {
  return {sizeof(TenonOpenContext), request.backend_id.c_str(),
          request.folder.c_str(),   &request.options->raw(),
          channels.logger(),        request.compile_only ? uint64_t{TENON_OPEN_COMPILE_ONLY} : 0};
}

static_assert(sizeof(TenonString) == sizeof(StringElement) &&
              offsetof(TenonString, size) == offsetof(StringElement, size));

class PatternCollector {
 public:
  static void add(void* self, const TenonPattern* pattern) {
    auto& me = *static_cast<PatternCollector*>(self);
    if (me.status) me.status = guarded([&] { return me.copy(pattern); });
  }

  std::vector<PatternSpec> patterns;
  Status status;

 private:
  Status copy(const TenonPattern* pattern) {
    if (pattern == nullptr || !TENON_HAS(TenonPattern, pattern, tolerance) ||
        pattern->name == nullptr || pattern->expression == nullptr ||
        (pattern->dtypes == nullptr && pattern->dtype_count > 0)) {
      return make_error(ErrorCode::Failed, "pattern {} lacks its size, name or expression",
                        patterns.size());
    }
    PatternSpec spec{pattern->name, pattern->expression, {}, pattern->priority, pattern->tolerance};
    for (size_t i = 0; i < pattern->dtype_count; ++i) {
      spec.dtypes.push_back(static_cast<DType>(pattern->dtypes[i]));
    }
    patterns.push_back(std::move(spec));
    return {};
  }
};

class DeclineCollector {
 public:
  static void decline(void* self, size_t match, const char* reason) {
    constexpr size_t kLongestReason = 500;  // a graph's worth must fit a worker's report
    auto& me = *static_cast<DeclineCollector*>(self);
    if (!me.status) return;
    me.status = attempt([&] {
      if (match >= me.refusals.size()) raise(ErrorCode::Failed, "there is no match {}", match);
      const std::string_view text = reason == nullptr ? "" : reason;
      me.refusals[match] = printable(text.substr(0, kLongestReason));
    });
  }

  std::vector<Refusal> refusals;
  Status status = {};
};

class LocalBackend final : public Backend {
 public:
  LocalBackend(const TenonPluginApi& api, const OpenRequest& request)
      : api_(api), channels_(request.backend_id, request.services) {}

  ~LocalBackend() override {
    if (opened_ && api_.close != nullptr)
      finish("close threw an exception", [&] { api_.close(handle_); });
  }

  Status open(const OpenRequest& request) {
    if (api_.open != nullptr) {
      const TenonOpenContext context = open_context(request, channels_);
      call([&](const TenonSink* error) { return api_.open(&context, &handle_, error); }).get();
    }
    opened_ = true;
    traits_.compiles = api_.compile != nullptr;
    traits_.judges_blobs = api_.accepts_blob != nullptr;
    traits_.chooses = api_.choose != nullptr;
    if (const Status status = describe(); !status) return at_place("describe", status.error());
    if (const Status status = read_patterns(); !status) return at_place("patterns", status.error());
    store_ = ConstantStore::shared_by(packer_key(request));
    return {};
  }

  const BackendTraits& traits() const override { return traits_; }
  bool usable() const override { return !lost_; }

  Refusal check(const TenonGraph& match, const OptionView& options) override {
    if (Refusal refusal = unknown_kind_in(match, traits_.takes_strings)) return refusal;
    if (traits_.chooses) return choose(match, options).at(0);
    if (api_.check == nullptr) return {};
    const TenonCompileContext context = {sizeof(context), &match, &options.raw()};
    const Status status =
        call([&](const TenonSink* why) { return api_.check(handle_, &context, why); });
    return refusal_from("check", status);
  }

  std::vector<Refusal> choose(const TenonGraph& offered, const OptionView& options) override {
    const TenonCompileContext context = {sizeof(context), &offered, &options.raw()};
    DeclineCollector collector{std::vector<Refusal>(offered.match_count)};
    const TenonDeclineSink sink = {sizeof(sink), &collector, DeclineCollector::decline};
    const Status status =
        call([&](const TenonSink* error) { return api_.choose(handle_, &context, &sink, error); });
    if (const Refusal all = refusal_from("choose", status ? collector.status : status)) {
      collector.refusals.assign(offered.match_count, all);
    }
    return std::move(collector.refusals);
  }

  Result<Blob> compile(const TenonGraph& region, const OptionView& options) override {
    const TenonCompileContext context = {sizeof(context), &region, &options.raw()};
    const TextSink blob;
    const TextSink tag;
    return guarded([&]() -> Result<Blob> {
      call([&](const TenonSink* error) {
        return api_.compile(handle_, &context, blob.raw(), tag.raw(), error);
      }).get();
      return Blob{copy_bytes(blob.text().data(), blob.text().size()), tag.text()};
    });
  }

  Refusal accepts_blob(const std::string& tag) override {
    return refusal_of(
        call([&](const TenonSink* why) { return api_.accepts_blob(handle_, tag.c_str(), why); }));
  }

  Result<std::unique_ptr<Delegate>> init(const InitRequest& request) override;

  Result<TenonBuffer*> allocate(size_t size) override {
    TenonBuffer* buffer = nullptr;
    const Status status =
        call([&](const TenonSink* error) { return api_.allocate(handle_, size, &buffer, error); });
    if (!status) return at_place(channels_.id() + ", allocate", status.error());
    return buffer;
  }

  void free(TenonBuffer* buffer) noexcept override {
    finish("free threw an exception", [&] { api_.free(handle_, buffer); });
  }

  Status copy(const TenonCopy& copy) override {
    const bool uploads = copy.from->memory == TENON_MEMORY_HOST;
    const bool downloads = copy.to->memory == TENON_MEMORY_HOST;
    const char* crossing = uploads ? "Copy to the device" : "Copy from the device";
    TraceScope trace(channels_.services().tracer,
                     uploads || downloads ? crossing : "Copy within the device", channels_.id());
    const size_t size = copy.rows * copy.row_bytes;
    trace.count({uploads ? size : 0, downloads ? size : 0});
    const Status status =
        call([&](const TenonSink* error) { return api_.copy(handle_, &copy, error); });
    if (!status) return at_place(channels_.id() + ", copy", status.error());
    return {};
  }

 private:
  friend class LocalDelegate;

  template <class Call>
  Status call(const Call& plugin_call) {
    if (lost_) return make_error(ErrorCode::BackendLost, "its device was lost earlier");
    Status status = call_plugin(plugin_call);
    if (!status && status.error().code == ErrorCode::BackendLost) lost_ = true;
    return status;
  }

  Refusal refusal_from(std::string_view asked, const Status& status) const {
    if (!status && status.error().code != ErrorCode::Unsupported) {
      channels_.services().log.warning_once(
          formatted("{}: {} failed, so it is not given those nodes: {}", channels_.id(), asked,
                    status.error().message));
    }
    return refusal_of(status);
  }

  // For close, destroy and free, which have no way to fail but to throw.
  template <class Call>
  void finish(const char* complaint, const Call& plugin_call) const noexcept {
    try {
      plugin_call();
    } catch (...) {
      const TenonLogger* logger = channels_.logger();
      logger->log(logger->self, TENON_LOG_WARNING, complaint);
    }
  }

  /// Equal for backends that pack a constant alike, in any host of this process.
  Digest packer_key(const OpenRequest& request) const {
    Hasher key;
    key.add(reinterpret_cast<uintptr_t>(api_.init))
        .add(request.backend_id)
        .add(traits_.fingerprint);
    for (const EffectiveOption& option : request.options->options())
      key.add(option.key).add(option_text(option.value));
    return key.digest();
  }

  Status describe() {
    if (api_.describe == nullptr) return {};
    const TextSink text;
    const TextSink fingerprint;
    TenonDescription out = {sizeof(out), text.raw(), fingerprint.raw(), 0, 0};
    Status status =
        call([&](const TenonSink* error) { return api_.describe(handle_, &out, error); });
    if (!status) return status;
    traits_.description = printable(text.text());
    traits_.fingerprint = fingerprint.text();
    traits_.dynamic_shapes = (out.flags & TENON_BACKEND_DYNAMIC_SHAPES) != 0;
    traits_.reentrant = (out.flags & TENON_BACKEND_REENTRANT) != 0;
    traits_.check_ignores_shapes =
        traits_.dynamic_shapes && (out.flags & TENON_BACKEND_CHECK_IGNORES_SHAPES) != 0;
    traits_.in_place = (out.flags & TENON_BACKEND_IN_PLACE) != 0;
    traits_.takes_strings = (out.flags & TENON_BACKEND_STRINGS) != 0;
    traits_.device_memory = (out.flags & TENON_BACKEND_DEVICE_MEMORY) != 0;
    traits_.only_when_named = (out.flags & TENON_BACKEND_ONLY_WHEN_NAMED) != 0;
    traits_.declines_shapes =
        traits_.dynamic_shapes && (out.flags & TENON_BACKEND_DECLINES_SHAPES) != 0;
    traits_.wide_float16 = (out.flags & TENON_BACKEND_WIDE_FLOAT16) != 0;
    traits_.max_delegates = out.max_delegates;
    if (traits_.device_memory &&
        (api_.allocate == nullptr || api_.free == nullptr || api_.copy == nullptr)) {
      return make_error(ErrorCode::Failed,
                        "it sets TENON_BACKEND_DEVICE_MEMORY, but lacks allocate, free or copy");
    }
    return {};
  }

  Status read_patterns() {
    PatternCollector collector;
    const TenonPatternSink sink = {sizeof(sink), &collector, PatternCollector::add};
    Status status =
        call([&](const TenonSink* error) { return api_.patterns(handle_, &sink, error); });
    if (!status) return status;
    traits_.patterns = std::move(collector.patterns);
    return collector.status;
  }

  TenonPluginApi api_;
  BackendChannels channels_;
  std::shared_ptr<ConstantStore> store_;
  BackendTraits traits_;
  TenonBackend* handle_ = nullptr;
  bool opened_ = false;
  std::atomic<bool> lost_ = false;
};

void* give_scratch(void* self, size_t size) {
  try {
    return static_cast<RunMemory*>(self)->scratch(size);
  } catch (const std::exception&) {
    return nullptr;
  }
}

int32_t tell_to_stop(void* self) { return static_cast<RunMemory*>(self)->should_stop() ? 1 : 0; }

TenonCode give_output(void* self, size_t index, TenonDType dtype, const int64_t* dims, int32_t rank,
                      void** data, const TenonSink* error) {
  try {
    if (rank < 0) raise(ErrorCode::InvalidArgument, "an output's rank cannot be {}", rank);
    *data = static_cast<RunMemory*>(self)->allocate_output(index, static_cast<DType>(dtype),
                                                           {dims, static_cast<size_t>(rank)});
    return TENON_OK;
  } catch (const std::exception&) {
    return report_current_error(error);
  }
}

class LocalDelegate final : public Delegate {
 public:
  LocalDelegate(std::shared_ptr<LocalBackend> backend, const InitRequest& request)
      : backend_(std::move(backend)),
        graph_(request.graph),
        options_(request.options),
        blob_(request.blob ? request.blob->bytes : SharedBytes()),
        store_(backend_->store_, request) {}

  ~LocalDelegate() override {
    const auto destroy = backend_->api_.destroy;
    if (!made_ || destroy == nullptr) return;
    backend_->finish("destroy threw an exception", [&] { destroy(backend_->handle_, handle_); });
  }

  Status init(const InitRequest& request) {
    LocalBackend& backend = *backend_;
    const ThreadTeam team(request.threads, &backend.channels_.services().threads);
    const TenonInitContext context = {.struct_size = sizeof(context),
                                      .graph = graph_.get(),
                                      .options = &options_->raw(),
                                      .model_name = request.model_name.c_str(),
                                      .method_name = request.method_name.c_str(),
                                      .blob = blob_.data(),
                                      .blob_size = blob_.size(),
                                      .constants = store_.raw(),
                                      .tracer = backend.channels_.tracer(),
                                      .threads = team.raw()};
    Status status = backend.call([&](const TenonSink* error) {
      return backend.api_.init(backend.handle_, &context, &handle_, &kept_bytes_, error);
    });
    made_ = status.ok();
    return status;
  }

  Status execute(const ExecuteRequest& request) override {
    LocalBackend& backend = *backend_;
    const ThreadTeam team(request.threads);
    const TenonExecuteContext context = {.struct_size = sizeof(context),
                                         .inputs = request.inputs.data(),
                                         .input_count = request.inputs.size(),
                                         .outputs = request.outputs.data(),
                                         .output_count = request.outputs.size(),
                                         .tensor_stride = sizeof(TenonTensor),
                                         .graph = &request.graph,
                                         .shape_id = request.shape_id,
                                         .options = &request.options.raw(),
                                         .tracer = backend.channels_.tracer(),
                                         .threads = team.raw(),
                                         .self = &request.memory,
                                         .scratch = give_scratch,
                                         .allocate_output = give_output,
                                         .should_stop = tell_to_stop,
                                         .constants = store_.raw()};
    return backend.call([&](const TenonSink* error) {
      return backend.api_.execute(backend.handle_, handle_, &context, error);
    });
  }

  size_t kept_bytes() const override { return kept_bytes_; }
  std::vector<StoredConstantPtr> stored_constants() const override { return store_.entries(); }

 private:
  std::shared_ptr<LocalBackend> backend_;
  std::shared_ptr<const TenonGraph> graph_;
  OptionViewPtr options_;
  SharedBytes blob_;
  StoreSession store_;
  TenonDelegate* handle_ = nullptr;
  size_t kept_bytes_ = 0;
  bool made_ = false;
};

Result<std::unique_ptr<Delegate>> LocalBackend::init(const InitRequest& request) {
  auto delegate = std::make_unique<LocalDelegate>(
      std::static_pointer_cast<LocalBackend>(shared_from_this()), request);
  if (const Status status = delegate->init(request); !status) return status.error();
  return delegate;
}

}  // namespace

Refusal unknown_kind_in(const TenonGraph& graph, bool takes_strings) {
  Refusal refusal;
  const auto look_at = [&](const TenonValue& value) {
    const auto dtype = static_cast<DType>(value.dtype);
    if (is_container(dtype) || (dtype == DType::String && !takes_strings)) {
      refusal = formatted("it takes no {} values", dtype_name(dtype));
    }
  };
  for (size_t i = 0; i < graph.value_count; ++i) {
    look_at(*TENON_AT(TenonValue, graph.values, graph.value_stride, i));
  }
  for (size_t i = 0; i < graph.node_count; ++i) {
    const TenonNode& node = *TENON_AT(TenonNode, graph.nodes, graph.node_stride, i);
    for (size_t j = 0; j < node.attribute_count; ++j) {
      const auto* attribute = TENON_AT(TenonAttribute, node.attributes, node.attribute_stride, j);
      if (attribute->tensor != nullptr) look_at(*attribute->tensor);
    }
  }
  return refusal;
}

Result<TenonPluginApi> read_plugin_table(PluginEntry entry) {
  static constexpr TenonHostApi kHost = {sizeof(TenonHostApi), TENON_VERSION, now_ns};
  const TenonPluginApi* table = nullptr;
  const Status entered = call_plugin([&](const TenonSink*) {
    table = entry(&kHost);
    return TENON_OK;
  });
  if (!entered) return at_place("tenon_plugin_entry", entered.error());
  if (table == nullptr) {
    return make_error(ErrorCode::Failed, "tenon_plugin_entry returned no function table");
  }
  if (!TENON_HAS(TenonPluginApi, table, execute)) {
    return make_error(ErrorCode::Failed,
                      "its function table is {} bytes long, and ABI 1 needs at least {}",
                      table->struct_size, offsetof(TenonPluginApi, compile));
  }
  TenonPluginApi api = {};
  std::memcpy(&api, table,
              std::min(table->struct_size / sizeof(void*) * sizeof(void*), sizeof(api)));
  std::vector<std::string> missing;
  if (api.patterns == nullptr) missing.emplace_back("patterns");
  if (api.init == nullptr) missing.emplace_back("init");
  if (api.execute == nullptr) missing.emplace_back("execute");
  if (missing.empty()) return api;
  return make_error(ErrorCode::Failed, "its function table lacks {}", join(missing));
}

Refusal call_is_available(const TenonPluginApi& api, const OpenRequest& request) {
  if (api.is_available == nullptr) return {};
  const BackendChannels channels(request.backend_id, request.services);
  const TenonOpenContext context = open_context(request, channels);
  return refusal_of(
      call_plugin([&](const TenonSink* why) { return api.is_available(&context, why); }));
}

Result<std::shared_ptr<Backend>> open_local_backend(const TenonPluginApi& api,
                                                    const OpenRequest& request) {
  return guarded([&]() -> Result<std::shared_ptr<Backend>> {
    auto backend = std::make_shared<LocalBackend>(api, request);
    backend->open(request).get();
    return backend;
  });
}

}  // namespace tenon
