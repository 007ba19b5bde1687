// What each call receives. A context is valid for that call only.
#pragma once

#include <string_view>
#include <tenon/plugin/graph.hpp>
#include <tenon/plugin/options.hpp>
#include <tenon/plugin/services.hpp>
#include <vector>

namespace tenon::plugin {

class OpenContext {
 public:
  explicit OpenContext(const TenonOpenContext* raw) : raw_(raw) {}

  std::string_view backend_id() const { return raw_->backend_id; }
  /// The manifest's folder.
  std::string_view folder() const { return raw_->folder; }
  /// The open stage's.
  Options options() const { return Options(raw_->options); }
  Logger logger() const { return Logger(raw_->logger); }
  /// No device is needed: nothing will be initialised or executed.
  bool compile_only() const { return (raw_->flags & TENON_OPEN_COMPILE_ONLY) != 0; }

 private:
  const TenonOpenContext* raw_;
};

class CompileContext {
 public:
  explicit CompileContext(const TenonCompileContext* raw) : raw_(raw) {}

  Graph graph() const { return Graph(raw_->graph); }
  /// The open and compile stages'.
  Options options() const { return Options(raw_->options); }

 private:
  const TenonCompileContext* raw_;
};

class BackendInitContext {
 public:
  explicit BackendInitContext(const TenonInitContext* raw) : raw_(raw), specs_(options().list()) {
    for (const BackendOption& spec : specs_) {
      if (spec.stage == Stage::Compile) compile_specs_.push_back(spec);
    }
  }

  /// Valid, with its constants, until the delegate is destroyed.
  Graph graph() const { return Graph(raw_->graph); }
  std::string_view model_name() const { return raw_->model_name; }
  std::string_view method_name() const { return raw_->method_name; }

  /// The options of every stage, sorted by key.
  Span<BackendOption> runtime_specs() const { return specs_; }
  /// Those of the compile stage alone.
  Span<BackendOption> compile_specs() const { return compile_specs_; }
  Options options() const { return Options(raw_->options); }
  /// NotFound for a missing key, InvalidArgument for another type.
  Result<bool> get_runtime_spec_bool(std::string_view key) const { return options().get_bool(key); }
  Result<int64_t> get_runtime_spec_int(std::string_view key) const {
    return options().get_int(key);
  }
  Result<double> get_runtime_spec_float(std::string_view key) const {
    return options().get_float(key);
  }
  Result<std::string_view> get_runtime_spec_string(std::string_view key) const {
    return options().get_string(key);
  }

  /// What compile made. Valid until the delegate is destroyed.
  std::string_view blob() const { return {static_cast<const char*>(raw_->blob), raw_->blob_size}; }
  ConstantStore constants() const { return ConstantStore(raw_->constants); }
  Tracer tracer() const { return Tracer(raw_->tracer); }
  Threads threads() const { return Threads(raw_->threads); }

 private:
  const TenonInitContext* raw_;
  std::vector<BackendOption> specs_;
  std::vector<BackendOption> compile_specs_;
};

class ExecuteContext {
 public:
  explicit ExecuteContext(const TenonExecuteContext* raw) : raw_(raw) {}

  /// In the order of the graph's inputs and outputs.
  size_t input_count() const { return raw_->input_count; }
  size_t output_count() const { return raw_->output_count; }
  Tensor input(size_t i) const {
    return Tensor(TENON_AT(TenonTensor, raw_->inputs, raw_->tensor_stride, i));
  }
  OutputTensor output(size_t i) const {
    return OutputTensor(TENON_AT(TenonTensor, raw_->outputs, raw_->tensor_stride, i));
  }

  /// The region at this run's shapes; equal ids mean equal graphs.
  Graph graph() const { return Graph(raw_->graph); }
  uint64_t shape_id() const { return raw_->shape_id; }
  /// Of every stage, the run stage's at their current values.
  Options options() const { return Options(raw_->options); }
  Tracer tracer() const { return Tracer(raw_->tracer); }
  Threads threads() const { return Threads(raw_->threads); }
  /// Whether the run is cancelled or past its deadline. Then return `fail(why, Code::Stopped)`.
  bool should_stop() const {
    return TENON_HAS(TenonExecuteContext, raw_, should_stop) && raw_->should_stop(raw_->self) != 0;
  }
  /// False under Tenon 0.1, where only init has the constant store.
  // NOLINTNEXTLINE(bugprone-sizeof-expression): the field is a pointer
  bool has_constants() const { return TENON_HAS(TenonExecuteContext, raw_, constants); }
  /// For what a new shape needs packed in another way. Entries stay as long as the delegate.
  ConstantStore constants() const { return ConstantStore(raw_->constants); }

  /// Uninitialised, aligned to 64 bytes, and valid until execute returns. Not for use in a task.
  template <class T = unsigned char>
  T* scratch(size_t count) const {
    void* bytes =
        count > SIZE_MAX / sizeof(T) ? nullptr : raw_->scratch(raw_->self, count * sizeof(T));
    if (bytes == nullptr) throw std::bad_alloc();
    return static_cast<T*>(bytes);
  }

  /// Gives an output whose shape depends on data its shape, and returns its memory. `dtype` is
  /// needed only where the graph leaves the type open.
  Result<void*> allocate_output(size_t index, Shape shape, DType dtype = DType::Undefined) const {
    std::string message;
    const TenonSink error = detail::string_sink(message);
    void* data = nullptr;
    const TenonCode code =
        raw_->allocate_output(raw_->self, index, static_cast<TenonDType>(dtype), shape.data(),
                              static_cast<int32_t>(shape.size()), &data, &error);
    if (code != TENON_OK) return fail(message, static_cast<Code>(code));
    return data;
  }

 private:
  const TenonExecuteContext* raw_;
};

}  // namespace tenon::plugin
