// Between UTF-8 and code points. What is not valid becomes U+FFFD.
#pragma once

#include <string>
#include <string_view>

namespace tenon {

std::u32string code_points(std::string_view text);
void append_utf8(std::string& text, char32_t code);

}  // namespace tenon
