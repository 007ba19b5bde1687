#include "bridge/remote/probe_protocol.hpp"

#include "base/text.hpp"
#include "bridge/local_backend.hpp"

namespace tenon {

void ProbeRequest::write(WireWriter& out) const {
  out.text(library).text(backend_id).text(folder).options(options).text(runtime);
  out.put(trusted).put(compile_only).put(opens);
}

ProbeRequest ProbeRequest::read(WireReader& in) {
  return {in.text(), in.text(), in.text(), in.options(),
          in.text(), in.flag(), in.flag(), in.flag()};
}

void Verdict::write(WireWriter& out) const {
  out.put(status).text(reason).text(device).text(note).text(build_id).put(only_when_named);
  out.put(dependencies.size());
  for (const Dependency& dependency : dependencies) {
    out.text(dependency.path).put(dependency.stamp).put(dependency.bundled).put(dependency.image);
  }
}

Verdict Verdict::read(WireReader& in) {
  Verdict verdict = {in.choice(BackendStatus::TimedOut), in.text(), in.text(), in.text()};
  verdict.build_id = in.text();
  verdict.only_when_named = in.flag();
  for (size_t left = in.count(); left > 0; --left) {
    verdict.dependencies.push_back({in.text(), in.get<FileStamp>(), in.flag(), in.get<Digest>()});
  }
  return verdict;
}

Result<TenonPluginApi> plugin_table_of(const Library& library) {
  const auto entry = reinterpret_cast<PluginEntry>(library.find("tenon_plugin_entry"));
  if (entry == nullptr) return Error{ErrorCode::NotFound, "it does not export tenon_plugin_entry"};
  return read_plugin_table(entry);
}

std::string isolation_hint(std::string_view backend_id) {
  return formatted(R"(; to run it in a process of its own, set "isolation": "process" for {})",
                   in_quotes(backend_id));
}

}  // namespace tenon
