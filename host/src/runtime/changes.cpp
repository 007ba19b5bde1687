#include "runtime/changes.hpp"

#include <algorithm>
#include <cstring>

#include "base/error.hpp"
#include "catalog/scan.hpp"
#include "platform/file_snapshot.hpp"
#include "runtime/arguments.hpp"

namespace tenon {
namespace {

bool same_snapshot(const SharedBytes& one, const SharedBytes& other) {
  const std::span<const std::byte> a = FileSnapshot::holding(one)->span();
  const std::span<const std::byte> b = FileSnapshot::holding(other)->span();
  if (a.size() != b.size()) return false;
  if (a.data() == b.data()) return true;
  const bool equal = std::memcmp(a.data(), b.data(), a.size()) == 0;
  release_mapped_pages({a, one.owner});
  return equal;
}

std::string signature_text(const MethodMeta& meta, const std::vector<TensorInfo>& values) {
  std::vector<std::string> parts;
  parts.reserve(values.size());
  for (const TensorInfo& info : values) {
    parts.push_back(formatted("{} ({})", in_quotes(info.name), declared_text(meta, info)));
  }
  return join(parts);
}

std::string rules_text(const BackendOrder& order) {
  std::vector<std::string> parts;
  parts.reserve(order.place.size());
  for (const PlaceRule& rule : order.place) {
    parts.push_back(formatted("{} on {}", in_quotes(rule.nodes), rule.backend.text()));
  }
  return parts.empty() ? "none" : join(parts);
}

// Of the backends that `other` has too.
std::string order_text(const MethodBackends& backends, const MethodBackends& other) {
  std::vector<std::string> ids;
  for (const OpenBackend& backend : backends.list) {
    if (std::ranges::count(other.list, backend.id(), &OpenBackend::id) > 0)
      ids.push_back(backend.id());
  }
  return join(ids);
}

std::string isolation_text(const BackendSettings& settings) {
  if (!settings.isolated) return "none";
  return formatted("process (timeout_ms {}, retry_ms {})", settings.timeout_ms, settings.retry_ms);
}

}  // namespace

bool same_bytes(const ProgramState& before, const ProgramState& after) {
  return std::ranges::is_permutation(before.files, after.files, same_snapshot);
}

bool was_only_removed(const ProgramState& program, const std::filesystem::path& file,
                      const Error& failure) {
  if (failure.code != ErrorCode::NotFound) return false;
  if (!stamp_of(file).exists()) return true;
  const SharedBytes bytes = FileSnapshot::read(file);
  return bytes.size() > 0 && std::ranges::any_of(program.files, [&](const SharedBytes& held) {
           return same_snapshot(held, bytes);
         });
}

std::vector<std::string> changed_options(const OpenBackend& before, const OpenBackend& after,
                                         bool only_set) {
  std::map<std::string, std::array<const EffectiveOption*, 2>> by_key;
  for (const EffectiveOption& option : before.options) by_key[option.key][0] = &option;
  for (const EffectiveOption& option : after.options) by_key[option.key][1] = &option;
  const auto text = [](const EffectiveOption* option) {
    return option != nullptr ? option_text(option->value) : "unset";
  };
  const auto is_set = [](const EffectiveOption* option) {
    return option != nullptr && option->source != "default";
  };
  std::vector<std::string> lines;
  for (const auto& [key, pair] : by_key) {
    if (text(pair[0]) == text(pair[1]) || (only_set && std::ranges::none_of(pair, is_set)))
      continue;
    lines.push_back(formatted("{} option {} {} -> {}", after.id(), in_quotes(key), text(pair[0]),
                              text(pair[1])));
  }
  return lines;
}

std::vector<std::string> changes_between(MethodState& before, MethodState& after) {
  std::vector<std::string> lines;
  const auto note = [&](std::string_view what, const std::string& from, const std::string& to) {
    if (from != to) lines.push_back(formatted("{} {} -> {}", what, from, to));
  };
  note("inputs", signature_text(before.meta(), before.meta().inputs()),
       signature_text(after.meta(), after.meta().inputs()));
  note("outputs", signature_text(before.meta(), before.meta().outputs()),
       signature_text(after.meta(), after.meta().outputs()));
  const MethodBackends& then = before.planner().backends();
  const MethodBackends& now = after.planner().backends();
  for (const OpenBackend& backend : then.list) {
    if (std::ranges::count(now.list, backend.id(), &OpenBackend::id) == 0) {
      lines.push_back(label_of(*backend.manifest) + " removed");
    }
  }
  for (const OpenBackend& backend : now.list) {
    const auto old = std::ranges::find(then.list, backend.id(), &OpenBackend::id);
    if (old == then.list.end()) {
      lines.push_back(label_of(*backend.manifest) + " added");
      continue;
    }
    note(backend.id(), old->manifest->version, backend.manifest->version);
    if (old->manifest->version == backend.manifest->version && old->build_id != backend.build_id) {
      lines.push_back(label_of(*backend.manifest) + " has a new library");
    }
    note(backend.id() + " isolation", isolation_text(old->settings),
         isolation_text(backend.settings));
    std::ranges::move(changed_options(*old, backend, false), std::back_inserter(lines));
  }
  note("order", order_text(then, now), order_text(now, then));
  note("place", rules_text(then.order), rules_text(now.order));
  return lines;
}

void require_same_service(MethodState& before, MethodState& after) {
  const MethodBackends& backends = after.planner().backends();
  const std::vector<BackendRecord> then = before.planner().records();
  const std::vector<BackendRecord> now = after.planner().records();
  const std::shared_ptr<Catalog> catalog = after.load().host->catalog();
  for (size_t old = 0; old < then.size(); ++old) {
    if (!then[old].used) continue;
    const Manifest& manifest = *before.planner().backends().list[old].manifest;
    const std::string& id = manifest.id;
    const auto backend = std::ranges::find(backends.list, id, &OpenBackend::id);
    if (backend != backends.list.end()) {
      const auto& failure = now[backend - backends.list.begin()].failure;
      if (failure && !then[old].failure) throw Exception(*failure);
      continue;
    }
    const auto absent =
        std::ranges::find(backends.absent, id, [](auto& entry) { return entry.first; });
    for (const BackendInfo& info : catalog->list(false)) {
      // A manifest that is no longer JSON has no id, and is known by its path.
      if (info.id.empty() && info.manifest == manifest.path) {
        raise(ErrorCode::BackendUnavailable, "{}: {}", id, info.reason);
      }
      if (absent != backends.absent.end() && info.id == id &&
          info.status != BackendStatus::Disabled) {
        raise(ErrorCode::BackendUnavailable, "{}: {}", id, absent->second);
      }
    }
  }
}

}  // namespace tenon
