#include "runtime/canary.hpp"

#include <algorithm>

#include "base/elements.hpp"
#include "base/error.hpp"
#include "catalog/scan.hpp"
#include "runtime/arguments.hpp"
#include "runtime/changes.hpp"
#include "runtime/test_data.hpp"

namespace tenon {
namespace {

// With no recorded answers, only a plain fault should refuse a version: these are shares of an
// output's largest magnitude.
constexpr double kPlainlyWrong = 5e-3;
constexpr double kPlainlyRight = 5e-4;

// The limit on depth also ends a loop of symbolic links.
void collect_data_sets(const std::filesystem::path& folder, int depth,
                       std::vector<std::filesystem::path>& sets) {
  if (is_present(folder / "input_0.pb") || is_present(folder / "output_0.pb") ||
      folder.filename().native().starts_with("test_data_set")) {
    return sets.push_back(folder);
  }
  if (depth == 0) return;
  for (const auto& inner : subfolders(folder)) collect_data_sets(inner, depth - 1, sets);
}

// By input of `meta`: the shapes last used, where they still fit.
std::vector<std::optional<Shape>> shapes_carried_over(MethodState* old, const MethodMeta& meta) {
  std::vector<std::optional<Shape>> shapes(meta.inputs().size());
  const auto latest = old != nullptr ? old->latest_shapes() : std::nullopt;
  for (size_t i = 0; latest && i < shapes.size(); ++i) {
    const std::vector<TensorInfo>& before = old->meta().inputs();
    const TensorInfo& input = meta.inputs()[i];
    const auto index = std::ranges::find(before, input.name, &TensorInfo::name) - before.begin();
    if (index < std::ssize(before) && fits_declaration(input, (*latest)[index])) {
      shapes[i] = (*latest)[index];
    }
  }
  return shapes;
}

void plan_ahead(MethodState& method, MethodState* old) {
  method.prepare_fixed_shapes();
  std::vector<Shape> shapes;
  for (const std::optional<Shape>& shape : shapes_carried_over(old, method.meta())) {
    if (!shape) return;
    shapes.push_back(*shape);
  }
  const Status planned = attempt([&] { method.prepare(shapes); });
  // Another model need not take the old one's sizes: its canary or its trial run judges it.
  if (old == nullptr || old->load().program == method.load().program) planned.get();
}

class Trial {
 public:
  explicit Trial(const CanaryRequest& request)
      : old_(request.old),
        settings_(request.load.host->catalog()->config().model(request.load.model_name())),
        load_(request.load) {
    load_.trial_timeout_ms = settings_.canary_timeout_ms;
    load_.parent_tally = nullptr;
    method_ = request.make(load_);
  }

  void run(PassedVersion& passed) {
    const Status planned = attempt([&] { plan_ahead(*method_, old_); });
    require_no_loss();
    planned.get();
    if (old_ != nullptr) require_same_service(*old_, *method_);
    const bool is_default = load_.method == Access::make<Program>(load_.program).default_method();
    if (is_default && !settings_.canary.empty()) {
      passed.cases = run_cases();
    } else {
      passed.note = run_made_up_inputs();
    }
    if (old_ != nullptr) require_same_service(*old_, *method_);
  }

  /// The backends that were tried, with their workers closed.
  MethodBackends finish() && {
    MethodBackends tried = method_->planner().backends();
    for (OpenBackend& backend : tried.list) backend.instance.reset();
    tried.evaluator.reset();
    method_.reset();
    return tried;
  }

 private:
  // A lost backend's nodes go to the next one, which would hide a crash.
  void require_no_loss() const {
    for (const OpenBackend& backend : method_->planner().backends().list) {
      if (backend.instance->usable()) continue;
      raise(ErrorCode::BackendLost, "{} failed its trial: {}", label_of(*backend.manifest),
            backend.instance->why_unusable());
    }
  }

  Result<std::vector<Tensor>> outputs_on(MethodState& method, const NamedTensors& inputs) const {
    const auto limit = std::chrono::milliseconds(settings_.canary_timeout_ms);
    return guarded([&]() -> Result<std::vector<Tensor>> {
      const MethodPtr fed = method.fed_initializers().method_for(method, inputs);
      MethodState& runner = fed ? *fed : method;
      return runner.run(in_declared_order(runner.meta(), inputs), {},
                        {.deadline = std::chrono::steady_clock::now() + limit});
    });
  }

  void run_case(const std::filesystem::path& set) const {
    const MethodMeta& meta = method_->meta();
    const auto outputs = outputs_on(*method_, read_inputs(meta, set));
    require_no_loss();
    const std::vector<Tensor> expected = read_outputs(meta, set, outputs.get());
    const Tolerance stated = tolerance_of(set.parent_path(), {});
    // ONNX's rule is for single operators: a whole model's values near zero seldom meet it.
    const bool is_stated = is_present(set.parent_path() / "data.json");
    for (size_t i = 0; i < expected.size(); ++i) {
      const auto how = departure((*outputs)[i], expected[i], stated);
      if (how && (is_stated || departure((*outputs)[i], expected[i], Tolerance::same_answer()))) {
        raise(ErrorCode::Failed, "output {} is wrong: {}", in_quotes(meta.outputs()[i].name), *how);
      }
    }
  }

  size_t run_cases() const {
    std::vector<std::filesystem::path> sets;
    collect_data_sets(settings_.canary, 2, sets);
    if (sets.empty()) {
      raise(ErrorCode::NotFound, "canary {}: it has no test_data_set_N folder",
            printable(settings_.canary.native()));
    }
    for (const std::filesystem::path& set : sets) {
      if (const Status status = attempt([&] { run_case(set); }); !status) {
        throw Exception(at_place("canary " + printable(set.native()), status.error()));
      }
    }
    return sets.size();
  }

  NamedTensors made_up_inputs(int64_t size) const {
    const MethodMeta& meta = method_->meta();
    const auto used = shapes_carried_over(old_, meta);
    std::vector<Shape> shapes = complete_shapes(meta, used);
    for (size_t i = 0; i < shapes.size(); ++i) {
      // A first axis is usually a batch.
      for (size_t axis = 1; !used[i] && axis < shapes[i].size(); ++axis) {
        if ((*meta.inputs()[i].shape)[axis].size < 0 && shapes[i][axis] == 1)
          shapes[i][axis] = size;
      }
    }
    std::mt19937 random(1);
    NamedTensors inputs;
    for (size_t i = 0; i < shapes.size(); ++i) {
      const TensorInfo& info = meta.inputs()[i];
      inputs[info.name] = random_input(info.dtype, meta.content_of(info.name), shapes[i], random);
    }
    return inputs;
  }

  Result<std::vector<Tensor>> outputs_on_fallback(const NamedTensors& inputs) const {
    return guarded([&] {
      MethodLoad load = load_;
      load.order = BackendOrder{{{std::string(kFallbackId)}}, true, true, {}};
      MethodState reference(std::move(load));
      return outputs_on(reference, inputs);
    });
  }

  // An image of one pixel is too small for most networks.
  std::string run_made_up_inputs() const {
    std::string note;
    for (const int64_t size : {1, 32, 224}) {
      bool has_elements = false;
      note = run_at(size, has_elements);
      if (has_elements) break;
    }
    return note;
  }

  std::string run_at(int64_t size, bool& has_elements) const {
    const auto inputs = guarded([&]() -> Result<NamedTensors> { return made_up_inputs(size); });
    if (!inputs) return "no run was tried: " + inputs.error().message;
    const auto outputs = outputs_on(*method_, *inputs);
    require_no_loss();
    if (outputs) {
      require_same_answers(*inputs, *outputs);
      has_elements = std::ranges::any_of(*outputs, [](const Tensor& output) {
        return std::ranges::count(output.shape(), 0) == 0;
      });
      return {};
    }
    // The fault may be the inputs' own, as when their contents decide a shape.
    const bool others_pass = (old_ != nullptr && outputs_on(*old_, *inputs)) ||
                             (!method_->source().saved && outputs_on_fallback(*inputs));
    if (others_pass) throw Exception(at_place("its trial run failed", outputs.error()));
    return "the trial run proved little, since the model refuses made-up inputs: " +
           outputs.error().message;
  }

  // Only for new code under the same model and options: other changes may mean other answers.
  void require_same_answers(const NamedTensors& inputs, const std::vector<Tensor>& outputs) const {
    if (old_ == nullptr || old_->load().program != load_.program) return;
    std::vector<std::string> newcomers;
    double allowed = kPlainlyWrong;
    const MethodBackends& before = old_->planner().backends();
    const std::vector<OpenBackend>& now = method_->planner().backends().list;
    const std::vector<BackendRecord> records = method_->planner().records();
    for (size_t i = 0; i < now.size(); ++i) {
      const auto same = std::ranges::find(before.list, now[i].id(), &OpenBackend::id);
      const bool is_known = same != before.list.end();
      if (is_known && !changed_options(*same, now[i], true).empty()) return;
      if (!records[i].used || (is_known && same->build_id == now[i].build_id &&
                               changed_options(*same, now[i], false).empty())) {
        continue;
      }
      newcomers.push_back(label_of(*now[i].manifest));
      for (const PatternSpec& pattern : now[i].instance->traits().patterns) {
        allowed = std::max(allowed, 4 * pattern.tolerance);
      }
    }
    if (newcomers.empty()) return;
    const auto expected = outputs_on_fallback(inputs);
    for (size_t i = 0; expected && i < outputs.size(); ++i) {
      const auto how = departure(outputs[i], (*expected)[i], Tolerance::same_answer(allowed));
      if (!how) continue;
      // If the serving version departs too, the fallback is no judge of this model.
      const auto served = outputs_on(*old_, inputs);
      if (served &&
          !departure((*served)[i], (*expected)[i], Tolerance::same_answer(kPlainlyRight))) {
        raise(ErrorCode::Failed,
              "with {}, output {} is wrong, by both the serving version and {}: {}",
              join(newcomers), in_quotes(method_->meta().outputs()[i].name), kFallbackId, *how);
      }
    }
  }

  MethodState* old_;
  ModelSettings settings_;
  MethodLoad load_;
  MethodPtr method_;
};

// A library may have been replaced since, or have failed to open in the trial's worker.
void require_tried(const MethodBackends& backends, const MethodBackends& tried) {
  for (const OpenBackend& backend : backends.list) {
    const auto same = std::ranges::find(tried.list, backend.id(), &OpenBackend::id);
    if (same != tried.list.end() && same->build_id == backend.build_id) continue;
    std::string why = "it changed meanwhile";
    for (const auto& [id, reason] : tried.absent) {
      if (id == backend.id()) why = reason;
    }
    raise(ErrorCode::BackendUnavailable, "{} was not tried: {}", label_of(*backend.manifest), why);
  }
}

}  // namespace

PassedVersion pass_canary(const CanaryRequest& request) {
  PassedVersion passed;
  Trial trial(request);
  trial.run(passed);
  const MethodBackends tried = std::move(trial).finish();
  passed.method = request.make(request.load);
  require_tried(passed.method->planner().backends(), tried);
  plan_ahead(*passed.method, request.old);
  if (request.old != nullptr) require_same_service(*request.old, *passed.method);
  return passed;
}

}  // namespace tenon
