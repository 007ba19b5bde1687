// Drives a plugin directly, as awkwardly as the ABI allows, and watches what it touches.
// Every call throws on a failure of the plugin's, and the message names the ABI call.
#pragma once

#include "bridge/local_backend.hpp"
#include "tools/check/samples.hpp"

namespace tenon::check {

/// A loaded plugin, and what it is opened with.
struct Subject {
  ManifestPtr manifest;
  TenonPluginApi api;
  OptionSet options;
  std::shared_ptr<Services> services;

  OpenRequest open_request(bool compile_only = false) const;
};

/// One opened backend.
class Rig {
 public:
  explicit Rig(const Subject& subject, bool compile_only = false);

  Backend& backend() const { return *backend_; }
  BackendMatcher matcher() const;
  bool accepts(const Sample& sample) const;
  /// Empty if the plugin has no compile.
  std::optional<Blob> compile(const Sample& sample) const;

 private:
  friend class Trial;

  std::string id_;
  std::shared_ptr<Backend> backend_;
  OptionViewPtr compile_options_;
  OptionViewPtr options_;
  size_t threads_;
};

/// What a program would store of a delegate.
struct Stored {
  std::optional<Blob> blob;
  std::map<Digest, SharedBytes> constants = {};
};

struct Findings {
  /// How an output departs from the expected one.
  std::optional<std::string> wrong_answer;
  /// What it wrote that is not its to write.
  std::optional<std::string> trespass;
};

/// One delegate. The sample must outlive it.
class Trial {
 public:
  Trial(const Rig& rig, const Sample& sample) : Trial(rig, sample, {rig.compile(sample)}) {}
  Trial(const Rig& rig, const Sample& sample, const Stored& stored);

  /// Between guard bytes, in memory that starts out poisoned. An `awkward` run has one thread, and
  /// tensors that are aligned to their element only.
  Findings run(const DataSet& set, const Tolerance& tolerance, bool awkward) const;
  /// The same, on a sibling of the sample at other shapes. For a backend with `dynamic_shapes`.
  Findings run_reshaped(const Sample& sibling) const;
  /// Runs each of the sample's data sets, and throws at any finding.
  void expect_right(const Tolerance& tolerance) const;
  void expect_right() const { expect_right(sample_.tolerance); }
  /// Without the blob.
  std::map<Digest, SharedBytes> stored_constants() const;

 private:
  struct Shaped {
    const Graph& graph;
    const GraphView& view;
    uint64_t id;
  };

  Findings run_at(const Shaped& shaped, const DataSet& set, const Tolerance& tolerance,
                  bool awkward) const;
  Digest digest_of_constants() const;

  const Sample& sample_;
  OptionViewPtr options_;
  size_t threads_;
  uint64_t shape_id_;
  Digest constants_before_;
  std::shared_ptr<GraphView> view_ = std::make_shared<GraphView>();
  std::unique_ptr<Delegate> delegate_;
};

}  // namespace tenon::check
