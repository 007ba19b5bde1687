// Tells a forked child whether a host that it inherited is safe to use.
#pragma once

#include <tenon/result.hpp>

namespace tenon {

/// A lock that another thread held during fork() stays locked in the child for ever. So each public
/// call that takes locks holds a Call, and a child forked during one gets errors instead of hangs.
class ForkWatch {
 public:
  class Call {
   public:
    /// Throws if the watch is not intact.
    explicit Call(const ForkWatch& watch);
    Call(const Call&) = delete;
    Call& operator=(const Call&) = delete;
    ~Call();
  };

  ForkWatch();

  /// False in a child that was forked, since this watch was made, during a Call.
  bool intact() const;

 private:
  int torn_forks_;
};

}  // namespace tenon
