// What a compiler makes of ABI 1's definitions in whichever header is on the include path.
#include <tenon/plugin_abi.h>

#include <map>
#include <string>
#include <typeinfo>

std::map<std::string, std::string> LAYOUT_FUNCTION() {
  return {
#define FIELD(type, field) \
  {#type "." #field,       \
   std::to_string(offsetof(type, field)) + ' ' + typeid(decltype(type::field)).name()},
#define CONSTANT(name) {#name, std::to_string(name)},
#define TYPE(type) {#type, typeid(type).name()},
#include "abi1/layout.inc"
  };
}
