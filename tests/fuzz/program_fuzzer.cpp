#include <cstring>

#include "planning.hpp"
#include "running.hpp"
#include "store/container.hpp"
#include "store/program_file.hpp"

namespace {

using namespace tenon;

// Makes the checksums right, or no mutation would get past the header.
SharedBytes resealed(const uint8_t* data, size_t size) {
  std::vector<uint8_t> file(data, data + size);
  ProgramHeader header;
  if (size >= sizeof(header)) {
    std::memcpy(static_cast<void*>(&header), data, sizeof(header));
    header.file_size = size;
    if (header.index_size <= size - sizeof(header)) {
      header.index_checksum = digest_of(data + sizeof(header), header.index_size);
    }
    header.checksum = header.own_checksum();
    std::memcpy(file.data(), &header, sizeof(header));
  }
  return copy_bytes(file.data(), size);
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const SharedBytes file = resealed(data, size);
  Result<ProgramFile> program = read_program_file(file);
  if (!program) return 0;
  for (StoredMethod& method : program->methods) fuzz::plan(std::move(method.model.graph), false);
  fuzz::run(file);
  return 0;
}
