#include "bridge/remote/protocol.hpp"

#include "base/text.hpp"

namespace tenon {

void WorkerPlan::write(WireWriter& out) const {
  out.text(backend_id).text(folder).text(library).put(stamp).put(bundled.size());
  for (const std::string& path : bundled) out.text(path);
  out.options(options).put(compile_only);
}

WorkerPlan WorkerPlan::read(WireReader& in) {
  WorkerPlan plan = {in.text(), in.text(), in.text(), in.get<FileStamp>(), {}, {}};
  for (size_t left = in.count(); left > 0; --left) plan.bundled.push_back(in.text());
  plan.options = in.options();
  plan.compile_only = in.flag();
  return plan;
}

void write_traits(WireWriter& out, const BackendTraits& traits) {
  out.text(traits.description).text(traits.fingerprint).put(traits.dynamic_shapes);
  out.put(traits.reentrant).put(traits.max_delegates).put(traits.compiles).put(traits.judges_blobs);
  out.put(traits.patterns.size());
  for (const PatternSpec& pattern : traits.patterns) {
    out.text(pattern.name).text(pattern.expression);
    out.list(pattern.dtypes.data(), pattern.dtypes.size());
    out.put(pattern.priority).put(pattern.tolerance);
  }
  out.put(traits.check_ignores_shapes).put(traits.in_place);
  out.put(traits.chooses).put(traits.takes_strings).put(traits.wide_float16);
  out.put(traits.device_memory).put(traits.only_when_named).put(traits.declines_shapes);
}

BackendTraits read_traits(WireReader& in) {
  BackendTraits traits = {printable(in.view()), in.text(), in.flag(), in.flag(),
                          in.get<uint64_t>(),   in.flag(), in.flag(), {}};
  for (size_t left = in.count(); left > 0; --left) {
    traits.patterns.push_back(
        {in.text(), in.text(), in.list<DType>(), in.get<int64_t>(), in.get<double>()});
  }
  traits.check_ignores_shapes = in.flag();
  traits.in_place = in.flag();
  traits.chooses = in.flag();
  traits.takes_strings = in.flag();
  traits.wide_float16 = in.flag();
  traits.device_memory = in.flag();
  traits.only_when_named = in.flag();
  traits.declines_shapes = in.flag();
  return traits;
}

}  // namespace tenon
