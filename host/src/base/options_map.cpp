#include <tenon/options.hpp>

namespace tenon {

void LoadBackendOptionsMap::set(std::string_view backend_id, std::string_view key,
                                OptionValue value) {
  backends_[std::string(backend_id)].insert_or_assign(std::string(key), std::move(value));
}

const OptionValue* LoadBackendOptionsMap::get(std::string_view backend_id,
                                              std::string_view key) const {
  const Options& all = options(backend_id);
  const auto found = all.find(key);
  return found == all.end() ? nullptr : &found->second;
}

const LoadBackendOptionsMap::Options& LoadBackendOptionsMap::options(
    std::string_view backend_id) const {
  static const Options none;
  const auto found = backends_.find(backend_id);
  return found == backends_.end() ? none : found->second;
}

}  // namespace tenon
