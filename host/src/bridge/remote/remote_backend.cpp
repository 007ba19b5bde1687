#include "bridge/remote/remote_backend.hpp"

#include "base/text.hpp"
#include "bridge/remote/remote_delegate.hpp"

namespace tenon {
namespace {

class RemoteBackend final : public Backend {
 public:
  RemoteBackend(WorkerPlan plan, IsolationSettings settings, std::shared_ptr<Services> services)
      : supervisor_(std::move(plan), std::move(settings), std::move(services)) {}

  const BackendTraits& traits() const override { return supervisor_.traits(); }
  bool is_isolated() const override { return true; }
  bool usable() const override { return supervisor_.usable(); }
  uint64_t losses() const override { return supervisor_.losses(); }
  std::string why_unusable() const override { return supervisor_.why_unusable(); }
  std::shared_ptr<const RestartCount> restart_count() const override {
    return supervisor_.restart_count();
  }

  Refusal check(const TenonGraph& match, const OptionView& options) override {
    return refusal_from(supervisor_.with_worker([&](const WorkerSessionPtr& session) {
      WireWriter graph;
      const auto constants = session->write_graph(graph, match);
      WorkerCall call(*session, Order::Check);
      call.out().text(graph.bytes()).options(options.options());
      call.finish();
    }));
  }

  std::vector<Refusal> choose(const TenonGraph& offered, const OptionView& options) override {
    std::vector<Refusal> refusals(offered.match_count);
    const Refusal all = refusal_from(supervisor_.with_worker([&](const WorkerSessionPtr& session) {
      WireWriter graph;
      const auto constants = session->write_graph(graph, offered);
      WorkerCall call(*session, Order::Choose);
      call.out().text(graph.bytes()).options(options.options());
      WireReader in = call.finish();
      for (Refusal& refusal : refusals) refusal = in.flag() ? printable(in.view()) : Refusal();
    }));
    if (all) refusals.assign(offered.match_count, all);
    return refusals;
  }

  Result<Blob> compile(const TenonGraph& region, const OptionView& options) override {
    Blob blob;
    const Status status = supervisor_.with_worker([&](const WorkerSessionPtr& session) {
      WireWriter graph;
      const auto constants = session->write_graph(graph, region);
      WorkerCall call(*session, Order::Compile);
      call.out().text(graph.bytes()).options(options.options());
      blob.tag = call.finish().text();
      blob.bytes = call.returned_bytes();
    });
    if (!status) return status.error();
    return blob;
  }

  Refusal accepts_blob(const std::string& tag) override {
    return refusal_from(supervisor_.with_worker([&](const WorkerSessionPtr& session) {
      WorkerCall call(*session, Order::AcceptsBlob);
      call.out().text(tag);
      call.finish();
    }));
  }

  Result<std::unique_ptr<Delegate>> init(const InitRequest& request) override {
    return init_remote_delegate({shared_from_this(), &supervisor_}, request);
  }

 private:
  Refusal refusal_from(const Status& status) const {
    if (status) return std::nullopt;
    // Any other code is a failure of the worker, which must not look like a plain refusal.
    if (status.error().code != ErrorCode::Unsupported) supervisor_.warn(status.error());
    return status.error().message;
  }

  Supervisor supervisor_;
};

}  // namespace

std::shared_ptr<Backend> open_remote_backend(WorkerPlan plan, IsolationSettings settings,
                                             std::shared_ptr<Services> services) {
  return std::make_shared<RemoteBackend>(std::move(plan), std::move(settings), std::move(services));
}

}  // namespace tenon
