// Runs that give a value to an input that has an initializer.
#pragma once

#include <list>
#include <mutex>
#include <tenon/method.hpp>

namespace tenon {

/// A method folds its initializers. So for each set of them that is fed, this loads another method
/// in which they are inputs. Safe to use from any thread.
class FedInitializers {
 public:
  /// The method to run these inputs on, with the run-stage options that `method` has now. Null if
  /// they name no initializer. Throws.
  std::shared_ptr<MethodState> method_for(MethodState& method, const NamedTensors& inputs);

 private:
  struct Variant {
    std::vector<std::string> names;
    std::shared_ptr<MethodState> method;
    /// The first method's options when they were last copied.
    std::shared_ptr<const void> options;
  };

  std::mutex mutex_;
  /// The latest used is first.
  std::list<Variant> variants_;
};

}  // namespace tenon
