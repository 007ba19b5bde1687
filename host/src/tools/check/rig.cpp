#include "tools/check/rig.hpp"

#include <algorithm>
#include <atomic>
#include <cstring>
#include <deque>

#include "base/error.hpp"
#include "services/services.hpp"

namespace tenon::check {
namespace {

template <class T>
T from_call(std::string_view call, Result<T> result) {
  if (!result) throw Exception(at_place(formatted("{} failed", call), result.error()));
  return std::move(result).get();
}

// Memory between two guards. The filler reads as a huge number in every type, so that an element
// that was never written is far from any answer.
class GuardedBytes {
 public:
  GuardedBytes(std::string name, size_t size, size_t shift)
      : name_(std::move(name)),
        before_(kGuard + shift),
        size_(size),
        memory_(allocate_bytes(before_ + size + kGuard)) {
    std::memset(memory_.get(), static_cast<int>(kFiller), before_ + size + kGuard);
  }

  std::byte* data() const { return memory_.get() + before_; }

  std::optional<std::string> trespass() const {
    static const std::vector<std::byte> untouched(2 * kGuard, kFiller);
    if (std::memcmp(data() + size_, untouched.data(), kGuard) != 0) {
      return "it wrote past the end of " + name_;
    }
    if (std::memcmp(memory_.get(), untouched.data(), before_) != 0) {
      return "it wrote before the start of " + name_;
    }
    return std::nullopt;
  }

 private:
  static constexpr size_t kGuard = 4096;
  static constexpr std::byte kFiller{0x7B};

  std::string name_;
  size_t before_;
  size_t size_;
  std::shared_ptr<std::byte> memory_;
};

// The tensors and the scratch memory of one execute.
class WatchedMemory final : public RunMemory {
 public:
  WatchedMemory(const Graph& graph, bool misaligned)
      : graph_(graph), misaligned_(misaligned), outputs_(graph.outputs.size()) {}

  TenonTensor add_input(const Tensor& given) {
    const size_t index = inputs_.size();
    Tensor copy = place(formatted("input {}", index), given.dtype(), given.shape());
    if (given.byte_size() > 0) std::memcpy(copy.data(), given.data(), given.byte_size());
    inputs_.emplace_back(&given, copy.data());
    return raw_tensor(given.dtype(), &given.shape(), copy);
  }

  TenonTensor add_output(size_t index) {
    const Value& value = graph_.value(graph_.outputs[index]);
    if (value.is_static()) allocate_output(index, value.dtype, *value.shape);
    return raw_tensor(value.dtype, value.shape ? &*value.shape : nullptr, outputs_[index]);
  }

  void* scratch(size_t size) override {
    return blocks_.emplace_back("its scratch", size, 0).data();
  }

  void* allocate_output(size_t index, DType dtype, std::span<const int64_t> dims) override {
    if (index >= outputs_.size() || outputs_[index].dtype() != DType::Undefined) {
      raise(ErrorCode::InvalidArgument, "output {} is not waiting for a shape", index);
    }
    if (dtype == DType::Undefined) dtype = graph_.value(graph_.outputs[index]).dtype;
    outputs_[index] = place(formatted("output {}", index), dtype, {dims.begin(), dims.end()});
    return outputs_[index].data();
  }

  const std::vector<Tensor>& outputs() const { return outputs_; }

  std::optional<std::string> trespass() const {
    for (const GuardedBytes& block : blocks_) {
      if (auto found = block.trespass()) return found;
    }
    for (size_t i = 0; i < inputs_.size(); ++i) {
      const auto& [given, copy] = inputs_[i];
      if (given->byte_size() > 0 && std::memcmp(given->data(), copy, given->byte_size()) != 0) {
        return formatted("it wrote into input {}", i);
      }
    }
    return std::nullopt;
  }

 private:
  Tensor place(std::string name, DType dtype, const Shape& shape) {
    const size_t shift = misaligned_ ? (dtype_bits(dtype) + 7) / 8 : 0;
    blocks_.emplace_back(std::move(name), byte_size(dtype, shape).get(), shift);
    return Tensor::view(dtype, shape, blocks_.back().data()).get();
  }

  static TenonTensor raw_tensor(DType dtype, const Shape* shape, Tensor& memory) {
    return {.struct_size = sizeof(TenonTensor),
            .dtype = static_cast<TenonDType>(dtype),
            .rank = shape == nullptr ? -1 : static_cast<int32_t>(shape->size()),
            .dims = shape == nullptr ? nullptr : shape->data(),
            .data = memory.data(),
            .byte_size = memory.byte_size(),
            .memory = TENON_MEMORY_HOST,
            .device = 0};
  }

  const Graph& graph_;
  bool misaligned_;
  std::deque<GuardedBytes> blocks_;
  std::vector<std::pair<const Tensor*, const void*>> inputs_;
  std::vector<Tensor> outputs_;
};

uint64_t next_shape_id() {
  static std::atomic<uint64_t> last = 0;
  return ++last;
}

}  // namespace

OpenRequest Subject::open_request(bool compile_only) const {
  return {manifest->id, manifest->path.parent_path(),
          std::make_shared<OptionView>(options, OptionStage::Open), services, compile_only};
}

Rig::Rig(const Subject& subject, bool compile_only)
    : id_(subject.manifest->id),
      backend_(
          from_call("open", open_local_backend(subject.api, subject.open_request(compile_only)))),
      compile_options_(std::make_shared<OptionView>(subject.options, OptionStage::Compile)),
      options_(std::make_shared<OptionView>(subject.options)),
      threads_(subject.services->threads.total()) {}

BackendMatcher Rig::matcher() const {
  return {backend_, PatternSet::parse(id_, backend_->traits().patterns).get(), compile_options_};
}

bool Rig::accepts(const Sample& sample) const {
  GraphView view;
  return std::ranges::all_of(sample.matches, [&](const Match& match) {
    const std::vector<PatternSpec>& patterns = backend_->traits().patterns;
    if (match.pattern_index >= patterns.size() ||
        patterns[match.pattern_index].name != match.pattern) {
      return false;  // other options, other patterns
    }
    view.assign(sample.graph, match);
    return !backend_->check(view.raw(), *compile_options_);
  });
}

std::optional<Blob> Rig::compile(const Sample& sample) const {
  if (!backend_->traits().compiles) return std::nullopt;
  GraphView view;
  view.assign(sample.graph, sample.matches, sample.graph.outputs);
  return from_call("compile", backend_->compile(view.raw(), *compile_options_));
}

Trial::Trial(const Rig& rig, const Sample& sample, const Stored& stored)
    : sample_(sample),
      options_(rig.options_),
      threads_(rig.threads_),
      shape_id_(next_shape_id()),
      constants_before_(digest_of_constants()) {
  view_->assign(sample.graph, sample.matches, sample.graph.outputs);
  InitRequest request = {
      {view_, &view_->raw()}, options_, "check", "forward", stored.blob, threads_};
  // A copy, since a delegate may ask again when it meets a new shape.
  request.find_saved = [saved = stored.constants](const Digest& key) -> std::optional<SharedBytes> {
    const auto found = saved.find(key);
    return found == saved.end() ? std::nullopt : std::optional(found->second);
  };
  delegate_ = from_call("init", rig.backend_->init(request));
}

Digest Trial::digest_of_constants() const {
  Hasher hasher;
  for (const Value& value : sample_.graph.values) {
    if (value.constant)
      hasher.add(digest_of(value.constant->bytes.data(), value.constant->bytes.size()));
  }
  return hasher.digest();
}

Findings Trial::run(const DataSet& set, const Tolerance& tolerance, bool awkward) const {
  return run_at({sample_.graph, *view_, shape_id_}, set, tolerance, awkward);
}

Findings Trial::run_reshaped(const Sample& sibling) const {
  GraphView view;
  view.assign(sibling.graph, sibling.matches, sibling.graph.outputs);
  return run_at({sibling.graph, view, next_shape_id()}, sibling.sets[0], sibling.tolerance, false);
}

Findings Trial::run_at(const Shaped& shaped, const DataSet& set, const Tolerance& tolerance,
                       bool awkward) const {
  const Graph& graph = shaped.graph;
  WatchedMemory memory(graph, awkward);
  std::vector<TenonTensor> inputs;
  for (const ValueId id : shaped.view.input_ids()) {
    inputs.push_back(
        memory.add_input(set.inputs[std::ranges::find(graph.inputs, id) - graph.inputs.begin()]));
  }
  std::vector<TenonTensor> outputs(graph.outputs.size());
  for (size_t i = 0; i < outputs.size(); ++i) outputs[i] = memory.add_output(i);
  const Status status = delegate_->execute(
      {inputs, outputs, shaped.view.raw(), shaped.id, *options_, awkward ? 1 : threads_, memory});
  if (!status) throw Exception(at_place("execute failed", status.error()));

  Findings findings = {.wrong_answer = {}, .trespass = memory.trespass()};
  if (digest_of_constants() != constants_before_) findings.trespass = "it wrote into a constant";
  for (size_t i = 0; i < outputs.size() && !findings.wrong_answer; ++i) {
    const Tensor& output = memory.outputs()[i];
    const auto how = output.dtype() == DType::Undefined
                         ? "allocate_output was not called for it"
                         : departure(output, set.expected[i], tolerance);
    if (how) findings.wrong_answer = formatted("output {}: {}", i, *how);
  }
  return findings;
}

void Trial::expect_right(const Tolerance& tolerance) const {
  for (size_t i = 0; i < sample_.sets.size(); ++i) {
    const Findings findings = run(sample_.sets[i], tolerance, i % 2 == 1);
    const auto& fault = findings.wrong_answer ? findings.wrong_answer : findings.trespass;
    if (fault) raise(ErrorCode::Failed, "{}", *fault);
  }
}

std::map<Digest, SharedBytes> Trial::stored_constants() const {
  std::map<Digest, SharedBytes> entries;
  for (const StoredConstantPtr& entry : delegate_->stored_constants())
    entries[entry->key] = entry->bytes;
  return entries;
}

}  // namespace tenon::check
