#include "kernel.hpp"

#include <cstring>

namespace tenon::vulkan {
namespace {

constexpr uint32_t kAttentionWords[] = {
#include "attention.inc"
};
constexpr uint32_t kBlocksWords[] = {
#include "blocks.inc"
};
constexpr uint32_t kCacheWords[] = {
#include "cache.inc"
};
constexpr uint32_t kDepthwiseWords[] = {
#include "depthwise.inc"
};
constexpr uint32_t kElementwiseWords[] = {
#include "elementwise.inc"
};
constexpr uint32_t kGatherWords[] = {
#include "gather.inc"
};
constexpr uint32_t kIntegerWords[] = {
#include "integer.inc"
};
constexpr uint32_t kIntegerProductWords[] = {
#include "integer_product.inc"
};
constexpr uint32_t kNormaliseWords[] = {
#include "normalise.inc"
};
constexpr uint32_t kOverlapWords[] = {
#include "overlap.inc"
};
constexpr uint32_t kPoolWords[] = {
#include "pool.inc"
};
constexpr uint32_t kProductWords[] = {
#include "product.inc"
};
constexpr uint32_t kReduceWords[] = {
#include "reduce.inc"
};
constexpr uint32_t kScanWords[] = {
#include "scan.inc"
};
constexpr uint32_t kShuffledIntegerProductWords[] = {
#include "shuffled_integer_product.inc"
};
constexpr uint32_t kShuffledProductWords[] = {
#include "shuffled_product.inc"
};

template <size_t Size>
std::vector<uint32_t> listed(const uint32_t (&words)[Size]) {
  return {words, words + Size};
}

std::vector<uint32_t> words_of(Kernel kernel) {
  switch (kernel) {
    case Kernel::Attention:
      return listed(kAttentionWords);
    case Kernel::Blocks:
      return listed(kBlocksWords);
    case Kernel::Cache:
      return listed(kCacheWords);
    case Kernel::Depthwise:
      return listed(kDepthwiseWords);
    case Kernel::Elementwise:
      return listed(kElementwiseWords);
    case Kernel::Gather:
      return listed(kGatherWords);
    case Kernel::Integer:
      return listed(kIntegerWords);
    case Kernel::IntegerProduct:
      return listed(kIntegerProductWords);
    case Kernel::Normalise:
      return listed(kNormaliseWords);
    case Kernel::Overlap:
      return listed(kOverlapWords);
    case Kernel::Pool:
      return listed(kPoolWords);
    case Kernel::Product:
      return listed(kProductWords);
    case Kernel::Reduce:
      return listed(kReduceWords);
    case Kernel::Scan:
      return listed(kScanWords);
    case Kernel::ShuffledIntegerProduct:
      return listed(kShuffledIntegerProductWords);
    case Kernel::ShuffledProduct:
      return listed(kShuffledProductWords);
  }
  return {};
}

// GLSL has no way to ask for this, so the three instructions go into the compiled module.
void preserve_special_values(std::vector<uint32_t>& words) {
  constexpr size_t kHeaderWords = 5;
  constexpr uint32_t kOpExtension = 10;
  constexpr uint32_t kOpEntryPoint = 15;
  constexpr uint32_t kOpExecutionMode = 16;
  constexpr uint32_t kOpCapability = 17;
  constexpr uint32_t kPreserveCapability = 4466;  // SignedZeroInfNanPreserve
  constexpr uint32_t kPreserveMode = 4461;
  constexpr char kExtension[24] = "SPV_KHR_float_controls";
  const auto opcode = [](uint32_t word) { return word & 0xffffU; };
  const auto length = [](uint32_t word) { return word >> 16U; };
  const auto instruction = [](uint32_t code, uint32_t size) { return size << 16U | code; };

  auto at = words.begin() + kHeaderWords;
  while (opcode(*at) == kOpCapability) at += length(*at);
  std::array<uint32_t, 9> declarations = {instruction(kOpCapability, 2), kPreserveCapability,
                                          instruction(kOpExtension, 7)};
  std::memcpy(&declarations[3], kExtension, sizeof(kExtension));
  at = words.insert(at, declarations.begin(), declarations.end());
  while (opcode(*at) != kOpEntryPoint) at += length(*at);
  const uint32_t entry = at[2];
  words.insert(at + length(*at), {instruction(kOpExecutionMode, 4), entry, kPreserveMode, 32});
}

}  // namespace

std::vector<uint32_t> spirv_of(Kernel kernel, bool preserves_special_values) {
  std::vector<uint32_t> words = words_of(kernel);
  if (preserves_special_values) preserve_special_values(words);
  return words;
}

}  // namespace tenon::vulkan
