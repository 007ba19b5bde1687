#include <unistd.h>

#include <fstream>

#include "graph/constant.hpp"
#include "platform/file_snapshot.hpp"
#include "support/files.hpp"
#include "support/results.hpp"

namespace tenon::test {
namespace {

// From the page tables, which unlike the process's totals know nothing of other tests.
size_t resident_bytes(const SharedBytes& bytes) {
  const auto page = static_cast<size_t>(sysconf(_SC_PAGESIZE));
  std::vector<uint64_t> entries(bytes.size() / page);
  std::ifstream map;
  map.rdbuf()->pubsetbuf(nullptr, 0);
  map.open("/proc/self/pagemap", std::ios::binary);
  map.seekg(static_cast<std::streamoff>(reinterpret_cast<uintptr_t>(bytes.data()) / page * 8));
  map.read(reinterpret_cast<char*>(entries.data()), std::ssize(entries) * 8);
  return page * std::ranges::count_if(entries, [](uint64_t entry) { return entry >> 63U != 0; });
}

TEST(MisalignedWeights, AreHeldOnceAndNotAtAllAfterPacking) {
  constexpr int64_t kCount = 1 << 20;
  const Tensor weights = random_tensor({kCount});
  const std::string_view text(static_cast<const char*>(weights.data()), weights.byte_size());
  const TempDir dir;
  const SharedBytes file = FileSnapshot::read(dir.write("weights", '!' + std::string(text)));
  const ConstantPtr constant = make_constant(DType::Float32, {kCount}, file.part(1, text.size()));
  EXPECT_TRUE(same_answer(constant->tensor(), weights, 0));
  if (resident_bytes(constant->bytes) == 0) GTEST_SKIP() << "this kernel shows no page tables";
  EXPECT_LT(resident_bytes(file), text.size() / 8);

  release_mapped_pages(constant->bytes);
  EXPECT_LT(resident_bytes(constant->bytes), text.size() / 8);
  EXPECT_TRUE(same_answer(constant->tensor(), weights, 0));
}

}  // namespace
}  // namespace tenon::test
