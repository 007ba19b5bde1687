#include "runtime/current_options.hpp"

#include <algorithm>

#include "base/error.hpp"

namespace tenon {

CurrentOptions::CurrentOptions(Planner& planner) : backends_(planner.backends().list) {
  Views loaded(backends_.size());
  for (size_t i = 0; i < loaded.size(); ++i) loaded[i] = planner.factory(i).options();
  views_ = std::make_shared<const Views>(std::move(loaded));
}

std::shared_ptr<const CurrentOptions::Views> CurrentOptions::views() const {
  const std::lock_guard lock(mutex_);
  return views_;
}

bool CurrentOptions::has_backend(std::string_view backend_id) const {
  return std::ranges::find(backends_, backend_id, &OpenBackend::id) != backends_.end();
}

// The index of the backend, once the option is known to be its own and of the run stage.
size_t CurrentOptions::run_stage_option(std::string_view backend_id, std::string_view key) const {
  const auto backend = std::ranges::find(backends_, backend_id, &OpenBackend::id);
  std::vector<std::string> known;
  if (backend == backends_.end()) {
    for (const OpenBackend& other : backends_) known.push_back(other.id());
    raise(ErrorCode::NotFound, "backend {} does not serve this method, only {}",
          in_quotes(backend_id), join(known));
  }
  const OptionSpec* spec = backend->manifest->find_option(key);
  if (spec == nullptr) {
    for (const OptionSpec& other : backend->manifest->options) known.push_back(other.key);
    raise(ErrorCode::NotFound, "backend {} has no option {}{}", in_quotes(backend_id),
          in_quotes(key), did_you_mean(key, known));
  }
  if (spec->stage != OptionStage::Run) {
    raise(ErrorCode::InvalidArgument,
          "option {} of backend {} is of the {} stage, so it is fixed at load; only run-stage "
          "options are changed and read between runs",
          in_quotes(key), in_quotes(backend_id), stage_name(spec->stage));
  }
  return static_cast<size_t>(backend - backends_.begin());
}

void CurrentOptions::set(std::string_view backend_id, std::string_view key, OptionValue value,
                         bool commit) {
  const size_t index = run_stage_option(backend_id, key);
  const Manifest& manifest = *backends_[index].manifest;
  EffectiveOption option{std::string(key), check_option(manifest, key, std::move(value)).get(),
                         OptionStage::Run, "set_option"};
  if (!commit) return;
  const std::lock_guard lock(mutex_);
  Views changed = *views_;
  OptionSet options = changed[index]->options();
  std::erase_if(options, [&](const EffectiveOption& old) { return old.key == key; });
  options.insert(std::ranges::upper_bound(options, key, {}, &EffectiveOption::key),
                 std::move(option));
  changed[index] = std::make_shared<const OptionView>(std::move(options));
  views_ = std::make_shared<const Views>(std::move(changed));
}

OptionValue CurrentOptions::get(std::string_view backend_id, std::string_view key) const {
  const size_t index = run_stage_option(backend_id, key);
  const std::lock_guard lock(mutex_);
  const OptionSet& options = (*views_)[index]->options();
  const auto found = std::ranges::find(options, key, &EffectiveOption::key);
  if (found != options.end()) return found->value;
  raise(ErrorCode::NotFound, "option {} of backend {} is not set and has no default",
        in_quotes(key), in_quotes(backend_id));
}

}  // namespace tenon
