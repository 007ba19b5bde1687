// Lavapipe leaks as it compiles shaders. LeakSanitizer can tell those leaks from Tenon's, by
// tests/leaks.txt, only if the driver is still loaded when the process ends.
#ifdef __SANITIZE_ADDRESS__
#include <dlfcn.h>

namespace {
[[maybe_unused]] const void* const kept_driver = dlopen("libvulkan_lvp.so", RTLD_NOW);
}
#endif
