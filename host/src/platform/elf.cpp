#include "platform/elf.hpp"

#include <elf.h>

#include <algorithm>
#include <cstring>
#include <map>
#include <optional>

#include "base/error.hpp"
#include "platform/machine.hpp"

namespace tenon {
namespace {

std::string_view kind_of_other_file(std::string_view bytes) {
  if (bytes.empty()) return "an empty file";
  if (bytes.starts_with("!<arch>")) return "a static archive";
  if (bytes.starts_with("MZ")) return "a Windows (PE) file";
  if (bytes.starts_with("\xcf\xfa\xed\xfe") || bytes.starts_with("\xca\xfe\xba\xbe")) {
    return "a macOS (Mach-O) file";
  }
  const bool text = std::ranges::all_of(bytes.substr(0, 256), [](unsigned char letter) {
    return letter >= ' ' || letter == '\n' || letter == '\r' || letter == '\t';
  });
  return text ? "a text file" : "a file of an unknown format";
}

std::string architecture_of(const Elf64_Ehdr& header) {
  if (header.e_ident[EI_DATA] != ELFDATA2LSB) return "a big-endian machine";
  const bool wide = header.e_ident[EI_CLASS] == ELFCLASS64;
  switch (header.e_machine) {
    case EM_X86_64:
      return wide ? "x86_64" : "x32";
    case EM_AARCH64:
      return wide ? "aarch64" : "aarch64_ilp32";
    case EM_386:
      return "i386";
    case EM_ARM:
      return "arm";
    case EM_RISCV:
      return "riscv";
    case EM_PPC64:
      return "ppc64le";
    default:
      return formatted("ELF machine {}", header.e_machine);
  }
}

/// Reads as the loader does, through the program headers. Throws for what is out of bounds.
class ElfReader {
 public:
  explicit ElfReader(std::string_view bytes) : bytes_(bytes) {}

  ElfFacts read(const std::string& origin) {
    const auto header = at<Elf64_Ehdr>(0);
    if (const std::string built_for = architecture_of(header);
        built_for != machine_architecture()) {
      raise(ErrorCode::Failed, "is built for {}, and this machine is {}", built_for,
            machine_architecture());
    }
    if (header.e_type != ET_DYN) {
      raise(ErrorCode::Failed, "is a program or an object file, not a shared library");
    }
    require(header.e_shoff, uint64_t{header.e_shnum} * header.e_shentsize);
    for (size_t i = 0; i < header.e_phnum; ++i) {
      segments_.push_back(at<Elf64_Phdr>(header.e_phoff + (i * sizeof(Elf64_Phdr))));
      const Elf64_Phdr& segment = segments_.back();
      if (segment.p_filesz > 0) require(segment.p_offset, segment.p_filesz);
      if (segment.p_type == PT_DYNAMIC) read_entries(segment);
    }
    return gather(origin);
  }

  /// After read().
  ElfSymbols symbols() const {
    ElfSymbols symbols;
    const std::optional<uint64_t> table = number(DT_SYMTAB);
    if (!table) return symbols;
    const auto symbol_at = [&, start = offset_of(*table)](uint64_t index) {
      return at<Elf64_Sym>(start + (index * sizeof(Elf64_Sym)));
    };
    // The relative relocations come first, are most of them, and name no symbol.
    for (const auto& [list, size, skipped] :
         {std::tuple(number(DT_RELA), number(DT_RELASZ), number(DT_RELACOUNT)),
          {number(DT_JMPREL), number(DT_PLTRELSZ), std::nullopt}}) {
      for (uint64_t i = skipped.value_or(0); list && i < size.value_or(0) / sizeof(Elf64_Rela);
           ++i) {
        const auto relocation = at<Elf64_Rela>(offset_of(*list) + (i * sizeof(Elf64_Rela)));
        const uint64_t index = ELF64_R_SYM(relocation.r_info);
        if (index != 0) symbols.looked_up.push_back(text(symbol_at(index).st_name));
      }
    }
    const std::map<uint16_t, std::string> versions = defined_versions();
    const std::optional<uint64_t> version_table = number(DT_VERSYM);
    for (uint64_t i = 0, count = symbol_count(); i < count; ++i) {
      const Elf64_Sym symbol = symbol_at(i);
      if (symbol.st_shndx == SHN_UNDEF || symbol.st_shndx == SHN_ABS ||
          ELF64_ST_BIND(symbol.st_info) != STB_GLOBAL ||
          ELF64_ST_TYPE(symbol.st_info) == STT_NOTYPE ||
          ELF64_ST_VISIBILITY(symbol.st_other) != STV_DEFAULT) {
        continue;
      }
      const uint16_t index =
          version_table ? at<uint16_t>(offset_of(*version_table) + (2 * i)) & 0x7fffU : 0;
      // Version 1 is the library's own name, and stands for none.
      const auto version = index > 1 ? versions.find(index) : versions.end();
      symbols.exported.push_back(
          {text(symbol.st_name), version == versions.end() ? "" : version->second});
    }
    return symbols;
  }

 private:
  std::optional<uint64_t> number(Elf64_Sxword tag) const {
    const auto entry = std::ranges::find(entries_, tag, &Elf64_Dyn::d_tag);
    return entry == entries_.end() ? std::nullopt : std::optional(entry->d_un.d_val);
  }

  /// Only the hash tables tell it. In GNU's, it is where the last chain ends.
  uint64_t symbol_count() const {
    if (const auto hash = number(DT_HASH)) return at<uint32_t>(offset_of(*hash) + 4);
    const auto hash = number(DT_GNU_HASH);
    if (!hash) return 0;
    const auto word = [&, start = offset_of(*hash)](uint64_t i) -> uint64_t {
      return at<uint32_t>(start + (4 * i));
    };
    const uint64_t first_symbol = word(1);
    const uint64_t buckets = 4 + (2 * word(2));
    const uint64_t chains = buckets + word(0);
    uint64_t last = 0;
    for (uint64_t i = buckets; i < chains; ++i) last = std::max(last, word(i));
    if (last < first_symbol) return 0;
    while ((word(chains + last - first_symbol) & 1U) == 0) ++last;
    return last + 1;
  }

  void require(uint64_t offset, uint64_t size) const {
    if (offset <= bytes_.size() && size <= bytes_.size() - offset) return;
    raise(ErrorCode::Failed, "is truncated: it has {} bytes, and its headers need {}",
          bytes_.size(), std::max(offset, offset + size));
  }

  template <class T>
  T at(uint64_t offset) const {
    require(offset, sizeof(T));
    T value;
    std::memcpy(&value, bytes_.data() + offset, sizeof(T));
    return value;
  }

  void read_entries(const Elf64_Phdr& segment) {
    for (uint64_t used = 0; used < segment.p_filesz; used += sizeof(Elf64_Dyn)) {
      const auto entry = at<Elf64_Dyn>(segment.p_offset + used);
      if (entry.d_tag == DT_NULL) break;
      entries_.push_back(entry);
    }
  }

  uint64_t offset_of(uint64_t address) const {
    for (const Elf64_Phdr& segment : segments_) {
      if (segment.p_type == PT_LOAD && address - segment.p_vaddr < segment.p_filesz) {
        return address - segment.p_vaddr + segment.p_offset;
      }
    }
    raise(ErrorCode::Failed, "is damaged: its dynamic section points outside the file");
  }

  std::string text(uint64_t index) const {
    const auto table = std::ranges::find(entries_, DT_STRTAB, &Elf64_Dyn::d_tag);
    if (table == entries_.end()) raise(ErrorCode::Failed, "is damaged: it has no string table");
    const std::string_view rest = bytes_.substr(offset_of(table->d_un.d_ptr + index), 1U << 16U);
    return std::string(rest.substr(0, rest.find('\0')));
  }

  static void add_run_paths(const std::string& list, const std::string& origin, ElfFacts& facts) {
    for (size_t begin = 0, end = 0; begin < list.size(); begin = end + 1) {
      end = std::min(list.find(':', begin), list.size());
      std::string folder = list.substr(begin, end - begin);
      for (const std::string_view token : {"$ORIGIN", "${ORIGIN}"}) {
        if (folder.starts_with(token)) folder.replace(0, token.size(), origin);
      }
      if (!folder.empty()) facts.run_paths.push_back(std::move(folder));
    }
  }

  /// By their index.
  std::map<uint16_t, std::string> defined_versions() const {
    constexpr size_t kMaxVersions = 4096;
    std::map<uint16_t, std::string> versions;
    const std::optional<uint64_t> list = number(DT_VERDEF);
    for (uint64_t i = 0, offset = list ? offset_of(*list) : 0; list && i < kMaxVersions; ++i) {
      const auto definition = at<Elf64_Verdef>(offset);
      versions[definition.vd_ndx] = text(at<Elf64_Verdaux>(offset + definition.vd_aux).vda_name);
      if (definition.vd_next == 0) break;
      offset += definition.vd_next;
    }
    return versions;
  }

  ElfFacts gather(const std::string& origin) const {
    ElfFacts facts;
    for (auto& [index, version] : defined_versions()) facts.versions.push_back(std::move(version));
    for (const Elf64_Dyn& entry : entries_) {
      if (entry.d_tag == DT_NEEDED) facts.needed.push_back(text(entry.d_un.d_val));
      if (entry.d_tag == DT_RUNPATH || entry.d_tag == DT_RPATH) {
        add_run_paths(text(entry.d_un.d_val), origin, facts);
      }
    }
    return facts;
  }

  std::string_view bytes_;
  std::vector<Elf64_Phdr> segments_;
  std::vector<Elf64_Dyn> entries_;
};

}  // namespace

Result<ElfFacts> inspect_library(const std::filesystem::path& path, const SharedBytes& bytes) {
  if (!bytes.text().starts_with(ELFMAG)) {
    return make_error(ErrorCode::Failed, "is {}, not an ELF shared library",
                      kind_of_other_file(bytes.text()));
  }
  return guarded(
      [&]() -> Result<ElfFacts> { return ElfReader(bytes.text()).read(path.parent_path()); });
}

ElfFacts facts_of_library(const std::filesystem::path& path) {
  const Result<SharedBytes> bytes = map_file(path);
  if (!bytes) return {};
  Result<ElfFacts> facts = inspect_library(path, *bytes);
  return facts ? std::move(*facts) : ElfFacts{};
}

ElfSymbols symbols_of_library(const std::filesystem::path& path) {
  try {
    const SharedBytes bytes = map_file(path).get();
    ElfReader reader(bytes.text());
    reader.read({});
    return reader.symbols();
  } catch (const Exception&) {
    return {};
  }
}

}  // namespace tenon
