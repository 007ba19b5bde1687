// What a Program holds.
#pragma once

#include <atomic>
#include <tenon/program.hpp>

#include "graph/graph.hpp"
#include "store/saved_work.hpp"

namespace tenon {

struct ProgramMethod {
  MethodMeta meta;
  Model model;
  /// Set for a compiled program, whose graph is simplified already.
  std::shared_ptr<const SavedWork> saved;
  /// As in StoredMethod.
  std::vector<Section> unverified = {};
  /// Set once they were found intact, so that later loads and reloads do not read them again.
  std::unique_ptr<std::atomic<bool>> verified = std::make_unique<std::atomic<bool>>(false);
};

struct ProgramState {
  std::string name;
  /// For messages: the file, or the name.
  std::string origin;
  /// Absolute. Empty if it was made in memory.
  std::filesystem::path file;
  std::vector<ProgramMethod> methods;

  /// One part of each file that the methods read. They also let a later load find the same memory.
  std::vector<SharedBytes> files;

  /// Throws if a file's bytes were lost. Cheap: ask after each load and each run.
  void require_intact() const;
  /// Throws NotFound.
  const ProgramMethod& method(std::string_view method_name) const;
};

}  // namespace tenon
