#include "bridge/remote/wire.hpp"

#include "base/error.hpp"

namespace tenon {

WireWriter& WireWriter::options(const OptionSet& options) {
  put(options.size());
  for (const EffectiveOption& option : options) {
    text(option.key).put(option.stage).put(static_cast<OptionType>(option.value.index()));
    if (const auto* flag = std::get_if<bool>(&option.value)) put(*flag);
    if (const auto* whole = std::get_if<int64_t>(&option.value)) put(*whole);
    if (const auto* real = std::get_if<double>(&option.value)) put(*real);
    if (const auto* string = std::get_if<std::string>(&option.value)) text(*string);
  }
  return *this;
}

OptionSet WireReader::options() {
  OptionSet options(count());
  for (EffectiveOption& option : options) {
    option.key = text();
    option.stage = choice(OptionStage::Run);
    switch (choice(OptionType::String)) {
      case OptionType::Bool:
        option.value = flag();
        break;
      case OptionType::Int:
        option.value = get<int64_t>();
        break;
      case OptionType::Float:
        option.value = get<double>();
        break;
      case OptionType::String:
        option.value = text();
        break;
    }
  }
  return options;
}

size_t WireReader::count() {
  const auto number = get<size_t>();
  if (number > rest_.size()) reject();
  return number;
}

void WireReader::reject() { raise(ErrorCode::BackendLost, "its worker sent a malformed message"); }

std::string_view WireReader::take(size_t size) {
  if (size > rest_.size()) reject();
  const std::string_view taken = rest_.substr(0, size);
  rest_.remove_prefix(size);
  return taken;
}

}  // namespace tenon
