#include <cctype>
#include <cstdint>

#include "platform/machine.hpp"

#if defined(__x86_64__)
#include <cpuid.h>
#else
#include <sys/auxv.h>
#endif

namespace tenon {
namespace {

std::string plain_feature_name(std::string_view name) {
  std::string plain;
  for (const char letter : name) {
    if (letter == '_' || letter == '-' || letter == '.') continue;
    plain += static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  }
  return plain;
}

#if defined(__x86_64__)

/// The registers of CPUID that hold feature bits, as leaf, subleaf and register.
enum FeatureWord { k1Ecx, k1Edx, k7Ebx, k7Ecx, k7Edx, k71Eax, k71Edx, kExtendedEcx, kWordCount };

/// The bits of XCR0 that say that the OS saves a feature's registers.
constexpr uint32_t kAvxState = 0x6;
constexpr uint32_t kAvx512State = 0xe6;
constexpr uint32_t kAmxState = 0x60000;

struct CpuFeature {
  std::string_view name;
  FeatureWord word;
  unsigned bit;
  uint32_t state = 0;
};

// clang-format off
constexpr CpuFeature kCpuFeatures[] = {
    {"sse", k1Edx, 25}, {"sse2", k1Edx, 26}, {"sse3", k1Ecx, 0}, {"pni", k1Ecx, 0},
    {"ssse3", k1Ecx, 9}, {"sse41", k1Ecx, 19}, {"sse42", k1Ecx, 20}, {"popcnt", k1Ecx, 23},
    {"pclmulqdq", k1Ecx, 1}, {"movbe", k1Ecx, 22}, {"aes", k1Ecx, 25}, {"bmi1", k7Ebx, 3},
    {"bmi2", k7Ebx, 8}, {"adx", k7Ebx, 19}, {"shani", k7Ebx, 29}, {"gfni", k7Ecx, 8},
    {"abm", kExtendedEcx, 5}, {"lzcnt", kExtendedEcx, 5}, {"sse4a", kExtendedEcx, 6},
    {"avx", k1Ecx, 28, kAvxState}, {"fma", k1Ecx, 12, kAvxState}, {"f16c", k1Ecx, 29, kAvxState},
    {"avx2", k7Ebx, 5, kAvxState}, {"vaes", k7Ecx, 9, kAvxState},
    {"vpclmulqdq", k7Ecx, 10, kAvxState}, {"avxvnni", k71Eax, 4, kAvxState},
    {"avxvnniint8", k71Edx, 4, kAvxState}, {"fma4", kExtendedEcx, 16, kAvxState},
    {"xop", kExtendedEcx, 11, kAvxState},
    {"avx512f", k7Ebx, 16, kAvx512State}, {"avx512dq", k7Ebx, 17, kAvx512State},
    {"avx512ifma", k7Ebx, 21, kAvx512State}, {"avx512pf", k7Ebx, 26, kAvx512State},
    {"avx512er", k7Ebx, 27, kAvx512State}, {"avx512cd", k7Ebx, 28, kAvx512State},
    {"avx512bw", k7Ebx, 30, kAvx512State}, {"avx512vl", k7Ebx, 31, kAvx512State},
    {"avx512vbmi", k7Ecx, 1, kAvx512State}, {"avx512vbmi2", k7Ecx, 6, kAvx512State},
    {"avx512vnni", k7Ecx, 11, kAvx512State}, {"avx512bitalg", k7Ecx, 12, kAvx512State},
    {"avx512vpopcntdq", k7Ecx, 14, kAvx512State}, {"avx512fp16", k7Edx, 23, kAvx512State},
    {"avx512bf16", k71Eax, 5, kAvx512State},
    {"amxbf16", k7Edx, 22, kAmxState}, {"amxtile", k7Edx, 24, kAmxState},
    {"amxint8", k7Edx, 25, kAmxState}, {"amxfp16", k71Eax, 21, kAmxState},
};
// clang-format on

struct CpuFacts {
  unsigned words[kWordCount] = {};
  uint32_t saved_state = 0;
};

CpuFacts read_cpu_facts() {
  constexpr unsigned kOsUsesXsave = 1U << 27U;
  CpuFacts cpu;
  unsigned other = 0;
  auto& words = cpu.words;
  __get_cpuid(1, &other, &other, &words[k1Ecx], &words[k1Edx]);
  __get_cpuid_count(7, 0, &other, &words[k7Ebx], &words[k7Ecx], &words[k7Edx]);
  __get_cpuid_count(7, 1, &words[k71Eax], &other, &other, &words[k71Edx]);
  __get_cpuid(0x80000001, &other, &other, &words[kExtendedEcx], &other);
  if ((words[k1Ecx] & kOsUsesXsave) != 0) {
    __asm__("xgetbv" : "=a"(cpu.saved_state), "=d"(other) : "c"(0));
  }
  return cpu;
}

bool is_enabled(const CpuFeature& feature) {
  // Read once: under a hypervisor each CPUID is a trap.
  static const CpuFacts cpu = read_cpu_facts();
  return ((cpu.words[feature.word] >> feature.bit) & 1U) != 0 &&
         (cpu.saved_state & feature.state) == feature.state;
}

#else

/// The kernel's capability words hold only what it has enabled.
struct CpuFeature {
  std::string_view name;
  unsigned long word;
  unsigned bit;
};

// clang-format off
constexpr CpuFeature kCpuFeatures[] = {
    {"fp", AT_HWCAP, 0}, {"asimd", AT_HWCAP, 1}, {"aes", AT_HWCAP, 3}, {"pmull", AT_HWCAP, 4},
    {"sha1", AT_HWCAP, 5}, {"sha2", AT_HWCAP, 6}, {"crc32", AT_HWCAP, 7}, {"atomics", AT_HWCAP, 8},
    {"fphp", AT_HWCAP, 9}, {"asimdhp", AT_HWCAP, 10}, {"cpuid", AT_HWCAP, 11},
    {"asimdrdm", AT_HWCAP, 12}, {"jscvt", AT_HWCAP, 13}, {"fcma", AT_HWCAP, 14},
    {"lrcpc", AT_HWCAP, 15}, {"dcpop", AT_HWCAP, 16}, {"sha3", AT_HWCAP, 17}, {"sm3", AT_HWCAP, 18},
    {"sm4", AT_HWCAP, 19}, {"asimddp", AT_HWCAP, 20}, {"sha512", AT_HWCAP, 21},
    {"sve", AT_HWCAP, 22}, {"asimdfhm", AT_HWCAP, 23}, {"dit", AT_HWCAP, 24},
    {"uscat", AT_HWCAP, 25}, {"ilrcpc", AT_HWCAP, 26}, {"flagm", AT_HWCAP, 27},
    {"dcpodp", AT_HWCAP2, 0}, {"sve2", AT_HWCAP2, 1}, {"sveaes", AT_HWCAP2, 2},
    {"svepmull", AT_HWCAP2, 3}, {"svebitperm", AT_HWCAP2, 4}, {"svesha3", AT_HWCAP2, 5},
    {"svesm4", AT_HWCAP2, 6}, {"flagm2", AT_HWCAP2, 7}, {"frint", AT_HWCAP2, 8},
    {"svei8mm", AT_HWCAP2, 9}, {"svef32mm", AT_HWCAP2, 10}, {"svef64mm", AT_HWCAP2, 11},
    {"svebf16", AT_HWCAP2, 12}, {"i8mm", AT_HWCAP2, 13}, {"bf16", AT_HWCAP2, 14},
    {"rng", AT_HWCAP2, 16}, {"bti", AT_HWCAP2, 17}, {"mte", AT_HWCAP2, 18}, {"sme", AT_HWCAP2, 23},
    {"sme2", AT_HWCAP2, 37},
    // As compilers name them.
    {"neon", AT_HWCAP, 1}, {"crc", AT_HWCAP, 7}, {"lse", AT_HWCAP, 8}, {"fp16", AT_HWCAP, 10},
    {"rdm", AT_HWCAP, 12}, {"dotprod", AT_HWCAP, 20}, {"fp16fml", AT_HWCAP, 23},
};
// clang-format on

bool is_enabled(const CpuFeature& feature) {
  return ((getauxval(feature.word) >> feature.bit) & 1U) != 0;
}

#endif

}  // namespace

std::optional<bool> has_cpu_feature(std::string_view name) {
  const std::string plain = plain_feature_name(name);
  for (const CpuFeature& feature : kCpuFeatures) {
    if (feature.name == plain) return is_enabled(feature);
  }
  return std::nullopt;
}

}  // namespace tenon
