// The checks of allocate, free and copy, and of execute on tensors that lie on the device.
#include "bridge/device_memory.hpp"

#include <algorithm>
#include <future>
#include <random>

#include "base/error.hpp"
#include "plan/region_call.hpp"
#include "tools/check/contract.hpp"

namespace tenon::check {
namespace {

Tensor random_bytes(size_t size, std::mt19937& random) {
  Tensor bytes = Tensor::allocate(DType::UInt8, {static_cast<int64_t>(size)}).get();
  for (uint8_t& byte : bytes.elements<uint8_t>()) byte = static_cast<uint8_t>(random());
  return bytes;
}

bool has_same_bytes(const Tensor& a, const Tensor& b) {
  return std::ranges::equal(std::span(static_cast<const std::byte*>(a.data()), a.byte_size()),
                            std::span(static_cast<const std::byte*>(b.data()), b.byte_size()));
}

// Rows at odd offsets in each direction, against the same copy in the host's memory.
void try_device_copies(Backend& device, uint32_t seed) {
  constexpr int kRounds = 12;
  constexpr const char* kWays[] = {"to the device", "from the device", "within the device"};
  std::mt19937 random(seed);
  for (int round = 0; round < kRounds; ++round) {
    const size_t rows = 1 + (random() % 4);
    const size_t row_bytes = 1 + (random() % (round < kRounds / 2 ? 9 : 70000));
    const auto somewhere = [&] { return RowsAt{random() % 7, row_bytes + (random() % 7)}; };
    const RowsAt source = somewhere();
    const RowsAt target = somewhere();
    const Tensor given = random_bytes(source.offset + (rows * source.pitch), random);
    Tensor expected = random_bytes(target.offset + (rows * target.pitch), random);

    const int way = round % 3;
    const Tensor from = copy_to(way == 0 ? nullptr : &device, given);
    Tensor to = copy_to(way == 1 ? nullptr : &device, expected);
    copy_rows(from, source, to, target, rows, row_bytes);
    copy_rows(given, source, expected, target, rows, row_bytes);
    if (!has_same_bytes(on_host(to), expected) || !has_same_bytes(on_host(from), given)) {
      raise(ErrorCode::Failed,
            "copy {} leaves wrong bytes: {} of {}, from offset {} with pitch {} to offset {} with "
            "pitch {}",
            kWays[way], counted(rows, "row"), counted(row_bytes, "byte"), source.offset,
            source.pitch, target.offset, target.pitch);
    }
  }
}

void try_impossible_allocation(Backend& device) {
  const Result<TenonBuffer*> buffer = device.allocate(size_t{1} << 60U);
  if (buffer) device.free(*buffer);
  if (buffer || buffer.error().code != ErrorCode::OutOfMemory) {
    raise(ErrorCode::Failed, "allocate must answer 2^60 bytes with TENON_OUT_OF_MEMORY, not: {}",
          buffer ? "TENON_OK" : buffer.error().message);
  }
}

// Which of a region's tensors lie on the device.
enum class Sides : uint8_t { All, Odd, Even };

void try_on_device(const Workbench& bench, const Rig& rig, const Sample& sample) {
  const Graph& graph = sample.graph;
  const auto view = std::make_shared<GraphView>();
  view->assign(graph, sample.matches, graph.outputs);
  const auto options = std::make_shared<const OptionView>(bench.subject.options);
  DelegatePool pool(rig.backend().shared_from_this(),
                    {{view, &view->raw()}, options, "check", "forward", rig.compile(sample)},
                    std::make_shared<ByteCount>());
  pool.init();

  for (const Sides sides : {Sides::All, Sides::Odd, Sides::Even}) {
    const DataSet& set = sample.sets[static_cast<size_t>(sides) % sample.sets.size()];
    size_t count = 0;
    const auto next_side = [&]() -> Backend* {
      const Sides own = ++count % 2 == 1 ? Sides::Odd : Sides::Even;
      return sides == Sides::All || sides == own ? &rig.backend() : nullptr;
    };
    RegionCall call;
    std::vector<std::pair<const Tensor*, Tensor>> inputs;
    inputs.reserve(view->input_ids().size());
    for (const ValueId id : view->input_ids()) {
      const Tensor& given = set.inputs[std::ranges::find(graph.inputs, id) - graph.inputs.begin()];
      call.add_input(
          describe_tensor(inputs.emplace_back(&given, copy_to(next_side(), given)).second));
    }
    std::vector<Tensor> outputs(graph.outputs.size());
    for (size_t i = 0; i < outputs.size(); ++i) {
      const Value& value = graph.value(graph.outputs[i]);
      outputs[i] = allocate_on(next_side(), value.dtype, *value.shape);
      call.add_output(describe_tensor(outputs[i]), nullptr);
    }
    const Status status = call.execute(pool, view->raw(), pool.shape_id(), *options,
                                       bench.subject.services->threads, nullptr);
    if (!status) throw Exception(at_place("execute failed", status.error()));

    const char* which = sides == Sides::All ? "every tensor" : "every other tensor";
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (const auto how = departure(on_host(outputs[i]), set.expected[i], sample.tolerance)) {
        raise(ErrorCode::Failed, "with {} on the device, output {}: {}", which, i, *how);
      }
    }
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (has_same_bytes(on_host(inputs[i].second), *inputs[i].first)) continue;
      raise(ErrorCode::Failed, "with {} on the device, it wrote into input {}", which, i);
    }
  }
}

bool can_lie_on_a_device(const Sample& sample) {
  const Graph& graph = sample.graph;
  return std::ranges::none_of(graph.values,
                              [](const Value& v) { return v.dtype == DType::String; }) &&
         std::ranges::all_of(graph.outputs,
                             [&](ValueId id) { return graph.value(id).is_static(); });
}

}  // namespace

std::string check_device_memory(const Workbench& bench) {
  constexpr uint32_t kCopiers = 4;
  const Rig rig(bench.subject);
  if (!rig.backend().holds_values()) return "not used: describe does not set its flag";
  try_device_copies(rig.backend(), 0);
  try_impossible_allocation(rig.backend());
  std::vector<std::future<void>> copiers;
  copiers.reserve(kCopiers);
  for (uint32_t seed = 1; seed <= kCopiers; ++seed) {
    copiers.push_back(
        std::async(std::launch::async, [&, seed] { try_device_copies(rig.backend(), seed); }));
  }
  for (auto& copier : copiers) copier.get();

  size_t tried = 0;
  for (const Sample& sample : bench.samples) {
    if (!can_lie_on_a_device(sample)) continue;
    bench.announce(&sample);
    try_on_device(bench, rig, sample);
    ++tried;
  }
  return formatted("copies each way on {} threads, and {} with tensors on the device", kCopiers,
                   counted(tried, "case"));
}

}  // namespace tenon::check
