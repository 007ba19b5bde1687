#include "platform/library.hpp"

#include <dlfcn.h>
#include <link.h>
#include <pthread.h>

#include <algorithm>
#include <boost/dll/shared_library.hpp>
#include <cstring>
#include <mutex>

#include "base/error.hpp"
#include "platform/affinity.hpp"
#include "platform/machine.hpp"

namespace tenon {
namespace {

struct LoadedFile {
  std::string path;
  FileStamp stamp;
  void* handle;
};

struct LoadedFiles {
  std::recursive_mutex mutex;  // a library's constructor may use Tenon
  std::vector<LoadedFile> files;
};

LoadedFiles& loaded_files() {
  // Never destroyed: another thread may load while this one exits.
  static auto* const files = std::make_unique<LoadedFiles>().release();
  // A child that was forked during a load may still open a host of its own.
  [[maybe_unused]] static const int once =
      pthread_atfork(nullptr, nullptr, [] { std::construct_at(&files->mutex); });
  return *files;
}

/// glibc matches a path by its text before it looks at the file, so each file that has had this
/// path gets its own spelling: `serial` in binary, with "./" for 1 and "/" for 0.
std::string spelling_of(const std::filesystem::path& path, size_t serial) {
  if (serial == 0) return path;
  std::string bits;
  for (; serial != 0; serial >>= 1U) bits.insert(0, (serial & 1U) != 0 ? "./" : "/");
  return formatted("{}/{}{}", path.parent_path().native(), bits, path.filename().native());
}

/// An exception from a static constructor passes through, for the probe to report.
Result<void*> open_library(const std::filesystem::path& path, const std::string& spelling) {
  namespace mode = boost::dll::load_mode;
  // Under OMP_PROC_BIND, libgomp pins the thread that loads it.
  const AffinityGuard keep_affinity;
  try {
    const boost::dll::shared_library library(spelling, mode::rtld_now | mode::rtld_local);
    // Never unloaded: the threads of a plugin or its driver may outlive dlclose.
    dlopen(spelling.c_str(), RTLD_NOW | RTLD_NOLOAD | RTLD_NODELETE);
    return library.native();
  } catch (const std::system_error& failure) {
    // Only the exception carries the loader's own words.
    std::string_view message = failure.what();
    if (const size_t lead = message.find("(dlerror"); lead != std::string_view::npos) {
      message.remove_prefix(message.find(": ", lead) + 2);
      message = message.substr(0, message.rfind("): "));
    }
    return explain_load_failure(path, message);
  }
}

std::string_view bytes_of_segment(const dl_phdr_info& image, const Elf64_Phdr& segment) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr): the loader gives addresses as numbers
  return {reinterpret_cast<const char*>(image.dlpi_addr + segment.p_vaddr), segment.p_filesz};
}

std::string_view find_build_id(std::string_view notes, size_t alignment) {
  while (notes.size() >= sizeof(Elf64_Nhdr)) {
    Elf64_Nhdr note;
    std::memcpy(&note, notes.data(), sizeof(note));
    const size_t begin = round_up(sizeof(note) + note.n_namesz, alignment);
    if (begin + note.n_descsz > notes.size()) break;
    if (note.n_type == NT_GNU_BUILD_ID) return notes.substr(begin, note.n_descsz);
    notes.remove_prefix(std::min(notes.size(), round_up(begin + note.n_descsz, alignment)));
  }
  return {};
}

/// The linker's build id, or else all that is read-only.
Digest digest_of_image(const dl_phdr_info& image) {
  const std::span<const Elf64_Phdr> segments(image.dlpi_phdr, image.dlpi_phnum);
  for (const Elf64_Phdr& segment : segments) {
    if (segment.p_type != PT_NOTE) continue;
    const auto id = find_build_id(bytes_of_segment(image, segment), segment.p_align == 8 ? 8 : 4);
    if (!id.empty()) return digest_of(id.data(), id.size());
  }
  Hasher hasher;
  for (const Elf64_Phdr& segment : segments) {
    if (segment.p_type != PT_LOAD || (segment.p_flags & (PF_R | PF_W)) != PF_R) continue;
    const std::string_view bytes = bytes_of_segment(image, segment);
    hasher.add(digest_of(bytes.data(), bytes.size()));
  }
  return hasher.digest();
}

std::vector<dl_phdr_info> loaded_images() {
  std::vector<dl_phdr_info> images;
  dl_iterate_phdr(
      [](dl_phdr_info* image, size_t, void* list) {
        static_cast<std::vector<dl_phdr_info>*>(list)->push_back(*image);
        return 0;
      },
      &images);
  return images;
}

}  // namespace

Result<Library> Library::load(const std::filesystem::path& path) {
  const FileStamp stamp = stamp_of(path);
  LoadedFiles& loaded = loaded_files();
  const std::lock_guard lock(loaded.mutex);
  size_t serial = 0;
  for (const LoadedFile& file : loaded.files) {
    if (file.stamp.same_contents(stamp)) return Library(file.handle);
    if (file.stamp.same_inode(stamp)) {
      return make_error(ErrorCode::Failed,
                        "{} was changed in place while it was loaded; install the new library "
                        "under another name and rename it over the old one",
                        printable(path.filename().native()));
    }
    if (file.path == path.native()) ++serial;
  }
  const Result<void*> handle = open_library(path, spelling_of(path, serial));
  if (!handle) return handle.error();
  loaded.files.push_back({path, stamp, *handle});
  return Library(*handle);
}

bool Library::is_loaded(const std::filesystem::path& path) {
  const FileStamp stamp = stamp_of(path);
  LoadedFiles& loaded = loaded_files();
  const std::lock_guard lock(loaded.mutex);
  return std::ranges::any_of(
      loaded.files, [&](const LoadedFile& file) { return file.stamp.same_contents(stamp); });
}

void* Library::find(const char* symbol) const {
  // dlsym also searches the library's dependencies, and a symbol of theirs must not count.
  void* address = dlsym(handle_, symbol);
  Dl_info info = {};
  void* owner = nullptr;
  void* own = nullptr;
  if (address == nullptr || dladdr1(address, &info, &owner, RTLD_DL_LINKMAP) == 0) return nullptr;
  dlinfo(handle_, RTLD_DI_LINKMAP, static_cast<void*>(&own));
  return owner == own ? address : nullptr;
}

bool is_openmp_runtime(std::string_view path) {
  const std::string_view name = path.substr(path.rfind('/') + 1);
  return name.starts_with("libgomp") || name.starts_with("libomp") || name.starts_with("libiomp");
}

std::vector<std::string> loaded_libraries() {
  std::vector<std::string> paths;
  for (const dl_phdr_info& image : loaded_images()) {
    if (std::strchr(image.dlpi_name, '/') != nullptr) paths.emplace_back(image.dlpi_name);
  }
  return paths;
}

Digest image_id(const std::string& path) {
  for (const dl_phdr_info& image : loaded_images()) {
    if (path == image.dlpi_name) return digest_of_image(image);
  }
  return {};
}

std::string loaded_library_named(const std::string& name) {
  void* handle = dlopen(name.c_str(), RTLD_LAZY | RTLD_NOLOAD);
  if (handle == nullptr) return {};
  link_map* map = nullptr;
  std::string path =
      dlinfo(handle, RTLD_DI_LINKMAP, static_cast<void*>(&map)) == 0 ? map->l_name : "";
  dlclose(handle);
  return path;
}

std::string global_provider_of(const ExportedSymbol& symbol) {
  // RTLD_DEFAULT would also search Tenon's own dependencies, which a plugin does not see.
  static void* const global = dlopen(nullptr, RTLD_LAZY);
  const auto provider_of = [](void* address) -> std::string {
    Dl_info info = {};
    link_map* map = nullptr;
    if (address == nullptr ||
        dladdr1(address, &info, reinterpret_cast<void**>(&map), RTLD_DL_LINKMAP) == 0) {
      return {};
    }
    return map->l_name[0] == '\0' ? path_of_program().native() : map->l_name;
  };
  std::string provider = provider_of(dlsym(global, symbol.name.c_str()));
  if (symbol.version.empty()) return provider;
  // A symbol of one version is replaced by that version, or by a symbol that has none.
  if (!provider.empty() && facts_of_library(provider).versions.empty()) return provider;
  return provider_of(dlvsym(global, symbol.name.c_str(), symbol.version.c_str()));
}

}  // namespace tenon
