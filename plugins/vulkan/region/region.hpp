// The delegate: one region at every shape, with its memory and its recorded commands.
#pragma once

#include <list>
#include <tenon/kit/shape_cache.hpp>
#include <tenon/plugin/backend.hpp>

#include "region/launches.hpp"

namespace tenon::vulkan {

class Region final : public Delegate {
 public:
  Region(Shared& shared, const BackendInitContext& context);

  /// Copies in, submits, waits and copies out. A run like a recent one allocates nothing.
  Status execute(const ExecuteContext& context) override;
  size_t kept_bytes() const override;

 private:
  /// For each input and then each output: its buffer, or null if it is in the host's memory.
  using Buffers = std::vector<const Buffer*>;

  /// Where the tensors that are in the host's memory lie during a run: the inputs, the Fault, then
  /// the outputs, so that each way is one transfer.
  struct Border {
    Border(const Program& program, const Buffers& buffers, uint64_t alignment);

    /// By slot.
    std::vector<uint64_t> offsets;
    uint64_t upload_end = 0;
    uint64_t download_begin = 0;
    uint64_t end = 0;
  };

  /// A plan's commands, for one choice of where its tensors are.
  struct Recording {
    std::shared_ptr<const Plan> plan;
    std::vector<std::pair<uint64_t, uint64_t>> places;
    bool timed;
    Border border;
    Commands commands;
    std::optional<Launches> launches = {};
  };

  /// Raises Unsupported for shapes that the device cannot hold.
  Recording& prepare(const ExecuteContext& context);
  Recording& record(std::shared_ptr<const Plan> plan, bool timed);
  /// Makes the buffer at least this large. Replacing it ends all recordings.
  void reserve(std::unique_ptr<Buffer>& buffer, uint64_t size, Memory kind);
  const Buffer& mapped_border() const { return staging_ ? *staging_ : *border_; }

  Shared& shared_;
  const TenonGraph* first_graph_;
  std::shared_ptr<const Plan> first_plan_;
  kit::ShapeCache<Plan> plans_;

  /// All shapes share these.
  std::vector<std::unique_ptr<Buffer>> blocks_;
  std::unique_ptr<Buffer> border_;
  /// The host's copy of the border; null where memory is unified.
  std::unique_ptr<Buffer> staging_;

  /// This run's.
  Buffers buffers_;
  std::vector<std::pair<uint64_t, uint64_t>> places_;
  /// The latest first.
  std::list<Recording> recordings_;
};

}  // namespace tenon::vulkan
