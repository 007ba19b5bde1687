// A region at one shape: a list of steps over a planned arena. Running it changes nothing in it.
#pragma once

#include <cstddef>
#include <memory>
#include <memory_resource>
#include <tenon/plugin.hpp>
#include <vector>

#include "engine/team.hpp"
#include "engine/view.hpp"
#include "kernels/kernels.hpp"

namespace tenon::onednn {

/// What a step is given.
struct Run {
  const plugin::ExecuteContext& context;
  const Kernels& kernels;
  Team team;
  std::byte* const* buffers;
  Rows<std::byte> workspaces;

  /// Null for an absent place. `T` is the place's element type.
  template <class T = float>
  T* at(Place place) const {
    return place ? reinterpret_cast<T*>(buffers[place.buffer]) + place.offset : nullptr;
  }
  /// For a place of any type. One of fewer than 8 bits must start on a whole byte.
  std::byte* bytes(Place place) const {
    return buffers[place.buffer] + (place.offset * kit::bit_width(place.dtype) / 8);
  }
  template <class T = float>
  Rows<const T> read(const Matrix& matrix) const {
    return {at<T>(matrix.place), matrix.stride};
  }
  template <class T = float>
  Rows<T> write(const Matrix& matrix) const {
    return {at<T>(matrix.place), matrix.stride};
  }
  template <class T = float>
  T* workspace(size_t worker) const {
    return reinterpret_cast<T*>(workspaces.row(worker));
  }
};

struct Step {
  /// With the node's name, what a trace calls it.
  const char* kind;
  int32_t node;
  /// Whether it only changes the layout or the type of a region's input or output.
  bool at_border;
  void (*run)(const void* closure, const Run& run);
  const void* closure;
};

struct Buffer {
  /// `Graph` is a constant that belongs to one shape, whose bytes come with each run.
  enum class Home { Arena, Input, Output, Graph, Constant };

  Home home = Home::Arena;
  /// Of the region's input or output, or of the graph's value; or the offset in the arena.
  size_t index = 0;
  size_t bytes = 0;
  const void* constant = nullptr;
  /// The steps that use it.
  size_t first_step = SIZE_MAX;
  size_t last_step = 0;
  /// Whether kernels of bytes may read a little past its end.
  bool has_slack = false;
};

struct Program {
  plugin::Status execute(const plugin::ExecuteContext& context, const Kernels& kernels) const;

  std::vector<Step> steps;
  std::vector<Buffer> buffers;
  /// In bytes. Each worker has a workspace of its own.
  size_t arena = 0;
  size_t workspace = 0;
  /// The steps' closures and tables, and what they hold that needs destroying.
  std::unique_ptr<std::pmr::monotonic_buffer_resource> memory;
  std::vector<std::shared_ptr<const void>> owned;
  size_t kept_bytes = 0;
};

/// The threads that a call has, less what the `threads` option forbids.
Team team_for(plugin::Threads threads, plugin::Options options);

}  // namespace tenon::onednn
