/* tenon_add_plugin() deletes a library that fails the linkage check, so one that exists passed. */
#include <tenon/plugin_abi.h>

int32_t tenon_plugin_abi_version(void) { return TENON_ABI_VERSION; }
