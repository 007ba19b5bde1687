#include "bridge/option_view.hpp"

namespace tenon {

OptionView::OptionView(OptionSet options, OptionStage last) : options_(std::move(options)) {
  std::erase_if(options_, [&](const EffectiveOption& option) { return option.stage > last; });
  for (const EffectiveOption& option : options_) {
    TenonOption item = {};
    item.struct_size = sizeof(item);
    item.key = option.key.c_str();
    item.type = TENON_OPTION_BOOL + static_cast<int32_t>(option.value.index());
    item.stage = TENON_STAGE_OPEN + static_cast<int32_t>(option.stage);
    item.string_value = "";
    if (const auto* flag = std::get_if<bool>(&option.value)) item.int_value = *flag ? 1 : 0;
    if (const auto* whole = std::get_if<int64_t>(&option.value)) item.int_value = *whole;
    if (const auto* real = std::get_if<double>(&option.value)) item.float_value = *real;
    if (const auto* text = std::get_if<std::string>(&option.value)) {
      item.string_value = text->c_str();
      item.string_size = text->size();
    }
    items_.push_back(item);
  }
  raw_ = {sizeof(TenonOptions), items_.data(), items_.size(), sizeof(TenonOption)};
}

}  // namespace tenon
