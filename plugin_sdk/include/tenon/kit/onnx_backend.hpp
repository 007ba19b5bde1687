// A backend made of any runtime that reads ONNX.
#pragma once

#include <functional>
#include <tenon/kit/dtype.hpp>
#include <tenon/kit/onnx_model.hpp>
#include <tenon/kit/shape_cache.hpp>
#include <tenon/plugin/backend.hpp>

namespace tenon::kit {

/// The tensors of one run, in the order of the model's inputs and outputs.
struct OnnxRun {
  const plugin::ExecuteContext& context;
  std::vector<plugin::Tensor> inputs;

  /// False if only the run tells the output's shape. Hand that one to set_output().
  bool has_memory(size_t output) const { return context.graph().outputs()[output].is_static(); }
  plugin::OutputTensor output(size_t index) const { return context.output(index); }

  /// Copies a result that the runtime allocated.
  void set_output(size_t index, plugin::DType dtype, plugin::Shape shape, const void* data) const {
    const plugin::OutputTensor planned = output(index);
    if (has_memory(index) && (planned.dtype() != dtype || planned.shape() != shape)) {
      throw plugin::Failure(plugin::fail("the runtime gave output " + std::to_string(index) +
                                         " another type or shape than the model has"));
    }
    void* into =
        has_memory(index) ? planned.data() : context.allocate_output(index, shape, dtype).get();
    const size_t bits = plugin::element_count(shape) * static_cast<size_t>(bit_width(dtype));
    if (bits > 0) std::memcpy(into, data, (bits + 7) / 8);
  }
};

/// A model that the runtime has loaded. Any function may throw.
class OnnxSession {
 public:
  OnnxSession() = default;
  OnnxSession(const OnnxSession&) = delete;
  OnnxSession& operator=(const OnnxSession&) = delete;
  virtual ~OnnxSession() = default;

  /// Called on several threads at once if the backend is reentrant.
  virtual void run(const OnnxRun& run) = 0;
};

struct OnnxLoad {
  /// Of every stage, or in try_model() of the open and compile stages.
  plugin::Options options;
  /// How many a run may keep busy.
  size_t threads = 1;
};

/// Derive from it and write load(). It finds which nodes the runtime takes, writes each region as a
/// model, and keeps one session for all of a region's shapes if describe() says `dynamic_shapes`.
/// `check` may decline a node that the runtime would load and then get wrong.
class OnnxBackend : public plugin::Backend {
 public:
  explicit OnnxBackend(OnnxStyle style = {}) : style_(style) {}

  /// Throws if the runtime refuses the model. The model ends with the call, but its weights stay
  /// for as long as the session.
  virtual std::unique_ptr<OnnxSession> load(const OnnxModel& model, const OnnxLoad& how) = 0;
  /// Throws unless the runtime takes every node. Override it if there is a cheaper way to ask.
  virtual void try_model(const OnnxModel& model, const OnnxLoad& how) { load(model, how); }
  /// For a backend whose `compile` calls blob_of(): loads what that was given.
  virtual std::unique_ptr<OnnxSession> restore(std::string_view /*saved*/,
                                               const OnnxLoad& /*how*/) {
    throw plugin::Failure(plugin::fail("this backend restores no compiled model"));
  }

  std::vector<plugin::Pattern> patterns() const override { return {{"onnx", "*"}}; }

  /// Asks about all the nodes at once, and halves a set that is refused until the causes are alone.
  std::vector<plugin::Verdict> choose(const plugin::CompileContext& context) {
    const auto matches = context.graph().matches();
    std::vector<plugin::Verdict> verdicts;
    std::vector<size_t> open;
    for (size_t i = 0; i < matches.size(); ++i) {
      verdicts.push_back(has_onnx_form(matches[i].root()) ? check(matches[i], context)
                                                          : plugin::decline("ONNX cannot say it"));
      if (verdicts.back()) open.push_back(i);
    }
    // Nodes of one operator tend to share their fate.
    std::stable_sort(open.begin(), open.end(), [&](size_t a, size_t b) {
      return matches[a].root().op() < matches[b].root().op();
    });
    if (!open.empty()) judge(context, ShapeFamily(context.graph()), open, verdicts);
    return verdicts;
  }

  plugin::Result<std::unique_ptr<plugin::Delegate>> init(
      const plugin::BackendInitContext& context) override {
    return std::make_unique<Region>(*this, context);
  }

 protected:
  OnnxModel model_of(plugin::Graph graph) const { return write_onnx(graph, style_); }

  /// A blob of what `save` appends: the runtime's compiled form of model_of(graph).
  static std::string blob_of(plugin::Graph graph, const std::function<void(std::string&)>& save) {
    std::string blob = ShapeFamily::save(graph);
    blob.append(padding_after(blob.size()), '\0');
    save(blob);
    return blob;
  }

 private:
  static size_t padding_after(size_t size) { return (64 - (size % 64)) % 64; }

  // What `call` threw, unless that says nothing about the model.
  template <class Call>
  static plugin::Verdict refusal_in(const Call& call) {
    try {
      call();
      return plugin::accept();
    } catch (const plugin::Failure& failure) {
      const plugin::Code code = failure.status().code();
      if (code == plugin::Code::DeviceLost || code == plugin::Code::OutOfMemory) throw;
      return plugin::decline(failure.what());
    } catch (const std::bad_alloc&) {
      throw;
    } catch (const std::exception& exception) {
      return plugin::decline(exception.what());
    }
  }

  void judge(const plugin::CompileContext& context, const ShapeFamily& shapes,
             plugin::Span<size_t> set, std::vector<plugin::Verdict>& verdicts) {
    const plugin::Verdict verdict = refusal_in([&] {
      std::vector<size_t> in_order = set.to_vector();
      std::sort(in_order.begin(), in_order.end());
      detail::OnnxWriter writer(context.graph(), shapes, style_);
      for (const size_t match : in_order) {
        for (const plugin::Node node : context.graph().matches()[match].nodes()) writer.add(node);
      }
      try_model(std::move(writer).finish(false), {context.options()});
    });
    if (verdict) return;
    if (set.size() == 1) {
      verdicts[set[0]] = verdict;
      return;
    }
    const size_t half = set.size() / 2;
    judge(context, shapes, {set.data(), half}, verdicts);
    judge(context, shapes, {set.data() + half, set.size() - half}, verdicts);
  }

  // A session, and the shapes that it serves.
  struct Loaded {
    explicit Loaded(ShapeFamily family) : shapes(std::move(family)) {}

    bool serves(const plugin::ExecuteContext& context) const {
      return *fits.get(context.shape_id(), [&] { return shapes.fits(context.graph()); });
    }

    ShapeFamily shapes;
    std::unique_ptr<OnnxSession> session;
    // The indices of the per-shape constants that are fed.
    std::vector<size_t> fed;
    mutable ShapeCache<bool> fits;
  };
  using LoadedPtr = std::shared_ptr<const Loaded>;

  // The first session has fixed shapes, which runtimes like best. A shape that does not fit
  // replaces it by one in which the sizes that changed are free.
  class Region final : public plugin::Delegate {
   public:
    Region(OnnxBackend& backend, const plugin::BackendInitContext& context)
        : backend_(backend),
          graph_(context.graph()),
          how_{context.options(), context.threads().count()} {
      std::string_view blob = context.blob();
      if (blob.empty()) {
        current_ = load(graph_, ShapeFamily(graph_));
        return;
      }
      auto loaded = std::make_shared<Loaded>(ShapeFamily::restore(graph_, blob));
      blob.remove_prefix(std::min(blob.size(), padding_after(context.blob().size() - blob.size())));
      loaded->session = backend.restore(blob, how_);
      current_ = std::move(loaded);
    }

    plugin::Status execute(const plugin::ExecuteContext& context) override {
      LoadedPtr loaded = current();
      if (!loaded->serves(context)) {
        loaded.reset();
        loaded = make_room_for(context);
      }
      OnnxRun run = {context, {}};
      for (size_t i = 0; i < context.input_count(); ++i) run.inputs.push_back(context.input(i));
      std::vector<TenonTensor> constants;
      constants.reserve(loaded->fed.size());
      for (const size_t index : loaded->fed) {
        const TenonValue& raw = context.graph().values()[index].raw();
        constants.push_back({sizeof(TenonTensor), raw.dtype, raw.rank, raw.dims,
                             const_cast<void*>(raw.data), raw.byte_size, TENON_MEMORY_HOST, 0});
        run.inputs.emplace_back(&constants.back());
      }
      loaded->session->run(run);
      return {};
    }

   private:
    LoadedPtr current() {
      const std::lock_guard<std::mutex> lock(current_mutex_);
      return current_;
    }

    // A run's graph ends with the run, so the weights are taken from init's.
    LoadedPtr load(plugin::Graph at_shapes, ShapeFamily shapes) const {
      std::vector<TenonValue> values;
      for (const plugin::Value value : at_shapes.values()) {
        const bool is_weight = value.is_constant() && !value.is_per_shape();
        values.push_back((is_weight ? graph_.values()[values.size()] : value).raw());
      }
      TenonGraph raw = *graph_.raw();
      raw.values = values.data();
      raw.value_stride = sizeof(TenonValue);
      auto loaded = std::make_shared<Loaded>(std::move(shapes));
      const OnnxModel model = write_onnx(plugin::Graph(&raw), loaded->shapes, backend_.style_);
      for (size_t i = raw.input_count; i < model.inputs.size(); ++i) {
        loaded->fed.push_back(static_cast<size_t>(model.inputs[i].index()));
      }
      loaded->session = backend_.load(model, how_);
      return loaded;
    }

    LoadedPtr make_room_for(const plugin::ExecuteContext& context) {
      const plugin::Graph graph = context.graph();
      const std::lock_guard<std::mutex> loading(loading_mutex_);
      LoadedPtr loaded = current();
      if (loaded->serves(context)) return loaded;
      ShapeFamily wider = loaded->shapes;
      wider.widen(graph);
      if (can_widen_ && wider.fits(graph)) {
        can_widen_ = refusal_in([&] { loaded = load(graph, std::move(wider)); }).ok();
        if (can_widen_) {
          const std::lock_guard<std::mutex> lock(current_mutex_);
          return current_ = loaded;
        }
      }
      return *apart_.get(context.shape_id(), [&] { return load(graph, ShapeFamily(graph)); });
    }

    OnnxBackend& backend_;
    plugin::Graph graph_;
    OnnxLoad how_;
    std::mutex current_mutex_;
    LoadedPtr current_;
    std::mutex loading_mutex_;
    bool can_widen_ = true;
    // Shapes that need a session of their own, each with its own copy of the weights.
    ShapeCache<LoadedPtr> apart_{4};
  };

  OnnxStyle style_;
};

}  // namespace tenon::kit
