// A compiled region: a list of steps over a planned arena. Running it changes nothing in it.
#pragma once

#include <functional>
#include <tenon/plugin.hpp>

#include "engine/team.hpp"
#include "engine/view.hpp"
#include "kernels/kernels.hpp"

namespace tenon::onednn {

/// What a step is given.
struct Run {
  const plugin::ExecuteContext& context;
  const Kernels& kernels;
  Team team;
  float* const* buffers;
  Rows<float> workspaces;

  /// Null for an absent place.
  float* at(Place place) const {
    return place.buffer < 0 ? nullptr : buffers[place.buffer] + place.offset;
  }
  Rows<const float> read(const Matrix& matrix) const { return {at(matrix.place), matrix.stride}; }
  Rows<float> write(const Matrix& matrix) const { return {at(matrix.place), matrix.stride}; }
  float* workspace(size_t worker) const { return workspaces.row(worker); }
};

struct Step {
  /// With the node's name, what a trace calls it.
  const char* kind;
  std::string_view node;
  std::function<void(const Run&)> run;
};

struct Buffer {
  enum class Home { Arena, Input, Output, Constant };

  Home home = Home::Arena;
  /// Of the region's input or output; or, once planned, the offset in the arena.
  size_t index = 0;
  /// In floats, as all sizes are here.
  size_t size = 0;
  const void* constant = nullptr;
  /// The steps that use it.
  size_t first_step = SIZE_MAX;
  size_t last_step = 0;
};

class Program final : public plugin::Delegate {
 public:
  /// `workspace` is what each worker needs for itself.
  Program(const Kernels& kernels, std::vector<Step> steps, std::vector<Buffer> buffers,
          size_t workspace, size_t other_bytes);

  plugin::Status execute(const plugin::ExecuteContext& context) override;
  size_t kept_bytes() const override { return kept_bytes_; }

 private:
  void plan_arena();

  const Kernels& kernels_;
  std::vector<Step> steps_;
  std::vector<Buffer> buffers_;
  size_t workspace_;
  size_t arena_ = 0;
  size_t kept_bytes_;
};

/// The threads that a call has, less what the `threads` option forbids.
Team team_for(plugin::Threads threads, plugin::Options options);

}  // namespace tenon::onednn
