#include "server/batcher.hpp"

#include <algorithm>
#include <cstring>
#include <list>

#include "base/answers.hpp"
#include "base/error.hpp"
#include "base/shape.hpp"

namespace tenon::server {
namespace {

// The first few batches are checked, and then one in so many.
constexpr uint64_t kFirstChecks = 3;
constexpr uint64_t kCheckEvery = 256;

bool has_free_first_axis(const TensorInfo& info) {
  return is_container(info.dtype) || !info.shape ||
         (!info.shape->empty() && info.shape->front().size < 0);
}

int64_t total_rows(std::span<const Call* const> calls) {
  int64_t rows = 0;
  for (const Call* call : calls) rows += rows_of(*call);
  return rows;
}

// Strings go on pointing into the calls' own tensors.
Tensor joined_input(std::span<const Call* const> calls, size_t index) {
  const Tensor& first = calls[0]->inputs[index];
  if (first.dtype() == DType::EmptyOptional) return first;
  Shape shape = first.shape();
  shape[0] = total_rows(calls);
  Tensor joined = Tensor::allocate(first.dtype(), shape).get();
  auto* next = static_cast<std::byte*>(joined.data());
  for (const Call* call : calls) {
    const Tensor& part = call->inputs[index];
    next = std::copy_n(static_cast<const std::byte*>(part.data()), part.byte_size(), next);
  }
  return joined;
}

bool has_rows(const Tensor& output, int64_t rows) {
  if (output.dtype() == DType::Sequence) return std::ssize(output.items()) == rows;
  return !output.shape().empty() && output.shape()[0] == rows;
}

Tensor some_rows(const Tensor& output, int64_t first, int64_t count) {
  if (output.dtype() == DType::Sequence) {
    const auto items = output.items().subspan(first, count);
    return Tensor::sequence({items.begin(), items.end()}, output.item_dtype()).get();
  }
  Shape shape = output.shape();
  const size_t row_bytes = output.byte_size() / std::exchange(shape[0], count);
  const auto* start = static_cast<const std::byte*>(output.data()) + (first * row_bytes);
  return Tensor::view(output.dtype(), shape, start, output.owner()).get();
}

bool same_inputs(const Call& a, const Call& b) {
  return std::ranges::equal(a.inputs, b.inputs, [](const Tensor& x, const Tensor& y) {
    if (x.dtype() == DType::String) return !departure(x, y, {});
    return x.byte_size() == y.byte_size() &&
           (x.byte_size() == 0 || std::memcmp(x.data(), y.data(), x.byte_size()) == 0);
  });
}

}  // namespace

Batcher::Batcher(std::string model, Method method, std::optional<Batching> settings, const Log& log)
    : model_(std::move(model)),
      method_(std::move(method)),
      settings_(settings),
      log_(log),
      is_on_(settings.has_value()) {
  const MethodMeta& meta = method_.meta();
  for (const auto* infos : {&meta.inputs(), &meta.outputs()}) {
    const auto fixed = std::ranges::find_if_not(*infos, has_free_first_axis);
    if (fixed != infos->end())
      switch_off(in_quotes(fixed->name) + " has no first axis of free length");
  }
}

std::string Batcher::why_off() const {
  const std::lock_guard lock(mutex_);
  return why_off_;
}

void Batcher::switch_off(const std::string& why) {
  const std::lock_guard lock(mutex_);
  if (!is_on_.exchange(false)) return;
  why_off_ = why;
  log_.write(LogLevel::Warning, formatted("model {}: batching is off: {}", in_quotes(model_), why),
             {{"model", model_}});
}

std::string Batcher::key_of(const Call& call) const {
  if (!is_on_ || call.inputs.empty() || call.inputs[0].shape().empty()) return {};
  const int64_t rows = rows_of(call);
  if (rows == 0 || rows >= settings_->max_size) return {};
  std::string key = formatted("{}", static_cast<const void*>(this));
  for (const Tensor& input : call.inputs) {
    key += dtype_name(input.dtype());
    if (input.dtype() == DType::EmptyOptional) continue;
    if (!has_rows(input, rows)) return {};
    key += shape_text(std::span(input.shape()).subspan(1));
  }
  for (const size_t output : call.options.outputs) key += formatted(" {}", output);
  return key;
}

std::vector<std::vector<Tensor>> Batcher::split(std::span<const Tensor> outputs,
                                                std::span<const Call* const> calls) {
  std::vector<std::vector<Tensor>> answers(calls.size(), std::vector<Tensor>(outputs.size()));
  for (size_t index = 0; index < outputs.size(); ++index) {
    if (outputs[index].dtype() == DType::Undefined) continue;
    if (!has_rows(outputs[index], total_rows(calls))) {
      switch_off(formatted("output {} has no row for each row of the inputs",
                           in_quotes(method_.meta().outputs()[index].name)));
      return {};
    }
    int64_t first = 0;
    for (size_t i = 0; i < calls.size(); first += rows_of(*calls[i++])) {
      answers[i][index] = some_rows(outputs[index], first, rows_of(*calls[i]));
    }
  }
  return answers;
}

bool Batcher::passes_check(std::span<const Call* const> calls,
                           const std::vector<std::vector<Tensor>>& answers,
                           const RunOptions& options) {
  // Equal requests hide most ways of mixing rows, so they do not use up the first checks.
  size_t other = calls.size() - 1;
  while (other > 0 && same_inputs(*calls[0], *calls[other])) --other;
  std::atomic<uint64_t>& passed = other > 0 ? unequal_batches_ : equal_batches_;
  if (const uint64_t count = passed;
      count % kCheckEvery == 0 || (other > 0 && count < kFirstChecks)) {
    for (const size_t i : {size_t{0}, other > 0 ? other : calls.size() - 1}) {
      const Outputs alone = method_.run(calls[i]->inputs, options);
      if (!alone) return false;
      for (size_t index = 0; index < alone->size(); ++index) {
        if ((*alone)[index].dtype() == DType::Undefined) continue;
        const auto how = departure(answers[i][index], (*alone)[index], Tolerance::same_answer());
        if (!how) continue;
        switch_off(formatted("output {} depends on the other requests of a batch",
                             in_quotes(method_.meta().outputs()[index].name)));
        return false;
      }
    }
  }
  ++passed;
  return is_on_;
}

std::vector<Outputs> Batcher::run_together(std::span<const Call* const> calls) {
  // The run stops only when nobody waits for it.
  std::stop_source stop;
  std::atomic<size_t> waiting = calls.size();
  const auto leave = [&] {
    if (--waiting == 0) stop.request_stop();
  };
  std::list<std::stop_callback<decltype(leave)>> watches;
  for (const Call* call : calls) watches.emplace_back(call->options.stop, leave);
  const RunOptions options{.stop = stop.get_token(), .outputs = calls[0]->options.outputs};

  std::vector<Outputs> results;
  const Status status = attempt([&] {
    std::vector<Tensor> inputs(calls[0]->inputs.size());
    for (size_t i = 0; i < inputs.size(); ++i) inputs[i] = joined_input(calls, i);
    const auto answers = split(method_.run(inputs, options).get(), calls);
    if (!answers.empty() && passes_check(calls, answers, options)) {
      results.assign(answers.begin(), answers.end());
    }
  });
  if (!status) results.clear();
  return results;
}

}  // namespace tenon::server
