// A backend's options, as the config file and the caller left them.
#pragma once

#include <string>
#include <string_view>
#include <tenon/plugin/result.hpp>
#include <tenon/plugin/span.hpp>
#include <variant>
#include <vector>

namespace tenon::plugin {

enum class Stage : TenonStage {
  Open = TENON_STAGE_OPEN,
  Compile = TENON_STAGE_COMPILE,
  Init = TENON_STAGE_INIT,
  Run = TENON_STAGE_RUN,
};

/// Its text is borrowed from the context that it came from.
struct BackendOption {
  std::string_view key;
  std::variant<bool, int64_t, double, std::string_view> value;
  Stage stage = Stage::Init;
};

/// The getters fail with NotFound for a missing key and InvalidArgument for another type.
class Options {
 public:
  explicit Options(const TenonOptions* raw) : raw_(raw) {}

  Result<bool> get_bool(std::string_view key) const { return get<bool>(key, "a bool"); }
  Result<int64_t> get_int(std::string_view key) const { return get<int64_t>(key, "an int"); }
  Result<double> get_float(std::string_view key) const { return get<double>(key, "a float"); }
  Result<std::string_view> get_string(std::string_view key) const {
    return get<std::string_view>(key, "a string");
  }

  /// Sorted by key.
  std::vector<BackendOption> list() const {
    std::vector<BackendOption> all(raw_->count);
    for (size_t i = 0; i < all.size(); ++i) all[i] = at(i);
    return all;
  }

 private:
  BackendOption at(size_t index) const {
    const TenonOption& raw = *TENON_AT(TenonOption, raw_->items, raw_->stride, index);
    const auto stage = static_cast<Stage>(raw.stage);
    if (raw.type == TENON_OPTION_BOOL) return {raw.key, raw.int_value != 0, stage};
    if (raw.type == TENON_OPTION_INT) return {raw.key, raw.int_value, stage};
    if (raw.type == TENON_OPTION_FLOAT) return {raw.key, raw.float_value, stage};
    return {raw.key, std::string_view(raw.string_value, raw.string_size), stage};
  }

  template <class T>
  Result<T> get(std::string_view key, const char* kind) const {
    for (size_t i = 0; i < raw_->count; ++i) {
      if (key != TENON_AT(TenonOption, raw_->items, raw_->stride, i)->key) continue;
      const BackendOption option = at(i);
      if (const T* value = std::get_if<T>(&option.value)) return *value;
      return fail("option \"" + std::string(key) + "\" is not " + kind, Code::InvalidArgument);
    }
    return fail("option \"" + std::string(key) + "\" is not set", Code::NotFound);
  }

  const TenonOptions* raw_;
};

}  // namespace tenon::plugin
