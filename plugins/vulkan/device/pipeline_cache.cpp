#include "device/pipeline_cache.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <cstring>

namespace tenon::vulkan {
namespace {

namespace fs = std::filesystem;

/// Kernels of earlier releases stay in the file, so one that grows past this starts afresh.
constexpr off_t kLargestFile = 128 << 20;

using File = std::unique_ptr<std::FILE, int (*)(std::FILE*)>;

File adopt(int descriptor, const char* mode) {
  File file(descriptor < 0 ? nullptr : fdopen(descriptor, mode), std::fclose);
  if (!file && descriptor >= 0) close(descriptor);
  return file;
}

/// FNV-1a. A file ends with this of the rest, since drivers trust the bytes that they are given.
uint64_t checksum_of(std::string_view bytes) {
  uint64_t sum = 0xcbf29ce484222325;
  for (const char byte : bytes) sum = (sum ^ static_cast<uint8_t>(byte)) * 0x100000001b3;
  return sum;
}

fs::path usual_folder() {
  const auto variable = [](const char* name) {
    const char* value = secure_getenv(name);
    return value != nullptr && value[0] == '/' ? fs::path(value) : fs::path();
  };
  if (const fs::path cache = variable("XDG_CACHE_HOME"); !cache.empty()) {
    return cache / "tenon/vulkan";
  }
  const fs::path home = variable("HOME");
  return home.empty() ? home : home / ".cache/tenon/vulkan";
}

std::string file_name_for(const VkPhysicalDeviceProperties& device) {
  std::array<char, 32> numbers = {};
  std::snprintf(numbers.data(), numbers.size(), "%04x-%04x-%08x-", device.vendorID, device.deviceID,
                device.driverVersion);
  return numbers.data() + uuid_text(device.pipelineCacheUUID);
}

}  // namespace

PipelineCache::PipelineCache(Device& device, const std::string& folder, Logger log)
    : device_(device), log_(log) {
  if (folder != "off") file_ = folder.empty() ? usual_folder() : fs::path(folder);
  if (!file_.empty()) file_ /= file_name_for(device.adapter().properties);
  const Api& vk = device.api();
  const std::string saved = read();
  auto info = tagged<VkPipelineCacheCreateInfo>(VK_STRUCTURE_TYPE_PIPELINE_CACHE_CREATE_INFO);
  info.initialDataSize = saved.size();
  info.pInitialData = saved.data();
  VkPipelineCache cache = VK_NULL_HANDLE;
  if (vk.vkCreatePipelineCache(device.get(), &info, nullptr, &cache) != VK_SUCCESS) return;
  cache_ = {device, cache, vk.vkDestroyPipelineCache};
  vk.vkGetPipelineCacheData(device.get(), cache, &saved_bytes_, nullptr);
}

std::string PipelineCache::read() const {
  const File file = adopt(open(file_.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK), "rb");
  struct stat facts = {};
  // It holds code for the device, so only this user may have written it.
  if (!file || fstat(fileno(file.get()), &facts) != 0 || !S_ISREG(facts.st_mode) ||
      facts.st_uid != geteuid() || (facts.st_mode & (S_IWGRP | S_IWOTH)) != 0 ||
      facts.st_size <= off_t{sizeof(uint64_t)} || facts.st_size > kLargestFile) {
    return {};
  }
  std::string bytes(facts.st_size - sizeof(uint64_t), '\0');
  uint64_t checksum = 0;
  const bool is_whole = std::fread(bytes.data(), bytes.size(), 1, file.get()) == 1 &&
                        std::fread(&checksum, sizeof(checksum), 1, file.get()) == 1;
  return is_whole && checksum == checksum_of(bytes) ? bytes : std::string();
}

void PipelineCache::save() {
  if (file_.empty() || get() == VK_NULL_HANDLE) return;
  const Api& vk = device_.api();
  size_t size = 0;
  vk.vkGetPipelineCacheData(device_.get(), get(), &size, nullptr);
  if (size == saved_bytes_) return;
  saved_bytes_ = size;
  std::string bytes(size, '\0');
  if (vk.vkGetPipelineCacheData(device_.get(), get(), &size, bytes.data()) != VK_SUCCESS) return;
  bytes.resize(size);
  const uint64_t checksum = checksum_of(bytes);
  bytes.append(reinterpret_cast<const char*>(&checksum), sizeof(checksum));

  std::error_code ignored;  // making the file says what is wrong
  fs::create_directories(file_.parent_path(), ignored);
  std::string draft = file_.native() + ".XXXXXX";
  const File file = adopt(mkostemp(draft.data(), O_CLOEXEC), "wb");
  if (file && std::fwrite(bytes.data(), bytes.size(), 1, file.get()) == 1 &&
      std::fflush(file.get()) == 0 && std::rename(draft.c_str(), file_.c_str()) == 0) {
    return;
  }
  log_.notice("compiled kernels cannot be kept in " + file_.parent_path().native() + ": " +
              std::generic_category().message(errno) +
              "; set pipeline_cache to a folder or \"off\"");
  if (file) unlink(draft.c_str());
  file_.clear();
}

}  // namespace tenon::vulkan
