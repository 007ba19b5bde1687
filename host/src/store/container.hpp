// The bytes around a program's index.
#pragma once

#include <array>
#include <bit>

#include "base/hash.hpp"

namespace tenon {

static_assert(std::endian::native == std::endian::little, "programs are little-endian");

inline constexpr std::array<char, 8> kProgramMagic = {'T', 'E', 'N', 'O', 'N', 'P', 'R', 'G'};

/// The file's first 64 bytes. The index follows, and the sections start at `data_offset`, from
/// which their own offsets count.
struct ProgramHeader {
  std::array<char, 8> magic = kProgramMagic;
  uint32_t format = 0;
  uint32_t index_size = 0;
  uint64_t data_offset = 0;
  uint64_t file_size = 0;
  Digest index_checksum;
  /// Of the fields above.
  Digest checksum;

  Digest own_checksum() const { return digest_of(this, offsetof(ProgramHeader, checksum)); }
};

static_assert(sizeof(ProgramHeader) == 64);

inline constexpr size_t kProgramPage = 4096;

}  // namespace tenon
