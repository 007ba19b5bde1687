// What compiling a method left behind. All of it may be discarded and made again.
#pragma once

#include <map>
#include <tenon/tensor.hpp>

#include "base/bytes.hpp"
#include "base/hash.hpp"
#include "config/option_set.hpp"

namespace tenon {

/// Bytes of a file, and the checksum that they must pass before their first use.
struct Section {
  SharedBytes bytes;
  Digest checksum;

  bool intact() const { return digest_of(bytes.data(), bytes.size()) == checksum; }
};

struct SavedBlob {
  Section section;
  std::string tag;
};

struct SavedBackend {
  std::string id;
  std::string version;
  std::string build_id;
  std::string fingerprint;
  OptionSet compile_options;
  /// By region key.
  std::map<Digest, SavedBlob> blobs = {};
  /// By constant-store key.
  std::map<Digest, Section> constants = {};
  /// Written by another release of Tenon, or on another architecture.
  bool from_another_host = false;
};

struct SavedPlan {
  /// One for each of the method's inputs.
  std::vector<Shape> shapes;
  /// Of the specialised graph: a release that specialises otherwise ignores the placement.
  Digest graph;
  /// For each node of that graph, an index into the backends, or -1.
  std::vector<int> placement;

  bool operator==(const SavedPlan&) const = default;
};

struct SavedWork {
  /// Those that were given nodes, in the order that they were offered them.
  std::vector<SavedBackend> backends;
  std::vector<SavedPlan> plans;
  /// Of bodies and later stages. One with no shapes serves any.
  std::vector<SavedPlan> later_plans;
  /// The revision of the rewrites that made it; see kRewriteRevision.
  uint32_t rewrites = 1;

  const SavedBackend* find(std::string_view id) const {
    for (const SavedBackend& backend : backends) {
      if (backend.id == id) return &backend;
    }
    return nullptr;
  }
  std::vector<std::string> backend_ids() const {
    std::vector<std::string> ids(backends.size());
    for (size_t i = 0; i < ids.size(); ++i) ids[i] = backends[i].id;
    return ids;
  }
};

}  // namespace tenon
