#include <boost/json/parse.hpp>

#include "support/files.hpp"
#include "support/results.hpp"

namespace tenon::test {
namespace {

// Debian names these by version unless the unversioned package is installed too.
std::string llvm_tool(const std::string& name) {
  for (const std::string& candidate : {name + "-14", name}) {
    if (run_program({"sh", "-c", "command -v " + candidate}).status == 0) return candidate;
  }
  throw std::runtime_error(name + " is not installed");
}

void must_run(const std::vector<std::string>& command) {
  const Finished finished = run_program(command);
  if (finished.status != 0)
    throw std::runtime_error(command[0] + ": " + finished.out + finished.err);
}

struct Format {
  std::string name;
  std::string triple;
  std::vector<std::string> host_names;
};

// Real libraries of each format, linked by lld with no C library.
class Linkage : public ::testing::TestWithParam<Format> {
 protected:
  static constexpr auto kBothSymbols =
      "API int tenon_plugin_abi_version(void) { return 1; }\n"
      "API int tenon_plugin_entry(void) { return BODY; }\n";

  std::filesystem::path link(const std::string& name, const std::string& source,
                             std::vector<std::string> more = {}) {
    const bool pe = GetParam().name == "pe";
    std::filesystem::path library = dir_ / name;
    const std::string object = dir_ / "object.o";
    must_run({llvm_tool("clang"), "--target=" + GetParam().triple, "-c", "-o", object,
              pe ? "-DAPI=__declspec(dllexport)" : "-DAPI=", pe ? "-O0" : "-fPIC",
              dir_.write("source.c", source)});
    if (pe) {
      more.insert(more.begin(),
                  {llvm_tool("lld-link"), "/dll", "/noentry", "/out:" + library.native(),
                   "/implib:" + library.native() + ".lib", object});
    } else if (GetParam().name == "macho") {
      more.insert(more.begin(),
                  {llvm_tool("ld64.lld"), "-dylib", "-arch", "arm64", "-platform_version", "macos",
                   "12", "12", "-undefined", "dynamic_lookup", "-install_name", "@rpath/" + name,
                   "-o", library, object});
    } else {
      more.insert(more.begin(),
                  {llvm_tool("ld.lld"), "-shared", "-soname", name, "-o", library, object});
    }
    must_run(more);
    return library;
  }

  std::filesystem::path importing(const std::string& name, std::vector<std::string> more = {}) {
    more.push_back(link(name, "API int host_call(void) { return 1; }").native() +
                   (GetParam().name == "pe" ? ".lib" : ""));
    const std::string helper = GetParam().name == "pe" ? "void __delayLoadHelper2(void) {}\n" : "";
    return link("plugin",
                helper + "int host_call(void);\n#define BODY host_call()\n" + kBothSymbols, more);
  }

  // The check's complaint. It must leave the library exactly when it has none.
  static std::string check(const std::filesystem::path& library) {
    const Finished finished = run_program({"cmake", "-DLIBRARY=" + library.native(), "-P",
                                           source_dir() / "plugin_sdk/cmake/CheckLinkage.cmake"});
    EXPECT_EQ(exists(library), finished.status == 0);
    return finished.err;
  }

  TempDir dir_;
};

TEST_P(Linkage, APluginWithAPrivateLibraryPasses) {
  EXPECT_EQ(check(importing("libtenon_acme_rt.so")), "");
}

TEST_P(Linkage, ImportingTheHostUnderAnyVersionFails) {
  for (const std::string& name : GetParam().host_names) {
    EXPECT_THAT(check(importing(name)), HasSubstr(name + "; a plugin links nothing of the host"));
  }
  if (GetParam().name == "pe") {
    EXPECT_THAT(check(importing("tenon.dll", {"/delayload:tenon.dll"})),
                HasSubstr("it imports tenon.dll"));
  }
}

TEST_P(Linkage, AThirdExportOrAMissingOneFails) {
  EXPECT_THAT(
      check(link("plugin", std::string("#define BODY 0\nAPI int leaked;\n") + kBothSymbols)),
      HasSubstr("1 more than the ABI's two symbols: leaked"));
  EXPECT_THAT(check(link("plugin", "API int tenon_plugin_abi_version(void) { return 1; }")),
              HasSubstr("does not export tenon_plugin_entry"));
}

TEST_P(Linkage, AFileThatCannotBeReadFails) {
  const std::string whole =
      read_file(link("plugin", std::string("#define BODY 0\n") + kBothSymbols));
  EXPECT_THAT(check(dir_.write("cut", whole.substr(0, 200))), HasSubstr("cannot read it"));
  EXPECT_THAT(check(dir_.write("text", "no library")), HasSubstr("not an ELF, PE or Mach-O file"));
}

INSTANTIATE_TEST_SUITE_P(
    Each, Linkage,
    ::testing::Values(
        Format{"elf",
               "aarch64-linux-gnu",
               {"libtenon.so", "libtenon.so.12.3.4", "libtenon-1a2b3c4d.so.0"}},
        Format{"pe", "x86_64-windows-msvc", {"tenon.dll", "LIBTENON-1.DLL"}},
        Format{"macho", "arm64-apple-macos12", {"libtenon.dylib", "libtenon.1.2.dylib"}}),
    [](const auto& format) { return format.param.name; });

// A vendor's C project, built with tenon_add_plugin() from a copy of the SDK's CMake files.
class AddPlugin : public ::testing::Test {
 protected:
  void SetUp() override {
    std::filesystem::copy(build_dir() / "lib/cmake/TenonPluginSDK", dir_ / "sdk");
    const std::filesystem::path example = source_dir() / "plugin_sdk/examples/softclip";
    dir_.write("v/softclip.json", read_file(example / "softclip.json"));
    dir_.write("v/softclip.c", read_file(example / "softclip.c"));
    dir_.write("v/inner.c", "int inner(void) { return 1; }");
    dir_.write("v/outer.c", "int inner(void); int outer(void) { return inner(); }");
    dir_.write("v/user.c",
               "int outer(void); __attribute__((constructor)) static void use(void) { outer(); }");
  }

  void edit_sdk(const std::string& file, const std::string& from, const std::string& to) {
    std::string text = read_file(dir_ / "sdk" / file);
    dir_.write("sdk/" + file, text.replace(text.find(from), from.size(), to));
  }

  // The plugin calls a library of the given name, which calls a second one.
  Finished build(const std::string& outer_name, const std::string& how,
                 const std::string& more = "") {
    dir_.write("v/CMakeLists.txt",
               "cmake_minimum_required(VERSION 3.25)\nproject(v C)\nfind_package(TenonPluginSDK "
               "REQUIRED)\n"
               "add_library(inner SHARED inner.c)\nadd_library(outer SHARED outer.c)\n"
               "target_link_libraries(outer PRIVATE inner)\n"
               "set_target_properties(outer PROPERTIES VERSION 3.1 SOVERSION 3 OUTPUT_NAME " +
                   outer_name +
                   ")\n"
                   "tenon_add_plugin(p MANIFEST softclip.json SOURCES softclip.c user.c " +
                   how +
                   ")\n"
                   "target_link_libraries(p PRIVATE outer m)\n" +
                   more);
    must_run({"cmake", "-G", "Ninja", "-S", dir_ / "v", "-B", dir_ / "b",
              "-DTenonPluginSDK_DIR=" + (dir_ / "sdk").native()});
    return run_program({"cmake", "--build", dir_ / "b"});
  }

  bool left_a_library() const { return exists(dir_ / "b/plugin/libtenon_softclip.so"); }

  static std::string status_in(const std::filesystem::path& folder) {
    const auto listed =
        boost::json::parse(run_tenon({"backends", "--json", "--plugin-dir", folder}).out);
    for (const auto& backend : listed.at("backends").as_array()) {
      if (backend.at("id") == "softclip") return backend.at("status").as_string().c_str();
    }
    return "not found";
  }

  TempDir dir_;
};

TEST_F(AddPlugin, BundlesPrivateLibrariesAndInstallsAChecksum) {
  dir_.write("v/LICENSE.outer", "its terms");
  ASSERT_EQ(build("acme", "BUNDLE outer inner NOTICES LICENSE.outer").status, 0);
  EXPECT_EQ(status_in(dir_ / "b/plugin"), "available");
  must_run({"cmake", "--install", dir_ / "b", "--strip", "--prefix", dir_ / "first place"});
  std::filesystem::remove_all(dir_ / "b");
  std::filesystem::rename(dir_ / "first place/lib/tenon/plugins", dir_ / "moved");
  EXPECT_EQ(status_in(dir_ / "moved"), "available");
  EXPECT_EQ(read_file(dir_ / "moved/softclip-1.0.0/notices/LICENSE.outer"), "its terms");
  const std::filesystem::path library = "moved/softclip-1.0.0/libtenon_softclip.so";
  dir_.write(library, read_file(dir_ / library) + "tampered");
  EXPECT_EQ(status_in(dir_ / "moved"), "bad_library");
}

TEST_F(AddPlugin, LeavesNoLibraryThatImportsTheHost) {
  EXPECT_THAT(build("tenon", "").out, HasSubstr("it imports libtenon.so.3"));
  EXPECT_FALSE(left_a_library());
}

TEST_F(AddPlugin, LeavesNoLibraryThatExportsMore) {
  EXPECT_THAT(
      build("acme", "",
            "target_sources(p PRIVATE inner.c)\n"
            "set_target_properties(p PROPERTIES LINK_OPTIONS \"\" C_VISIBILITY_PRESET default)")
          .out,
      HasSubstr("more than the ABI's two symbols: inner"));
  EXPECT_FALSE(left_a_library());
}

// These two show that the tests above depend on the check and on the marker.
TEST_F(AddPlugin, WithTheCheckDroppedSuchALibraryWouldBeLeft) {
  edit_sdk("TenonAddPlugin.cmake", R"(COMMAND "${CMAKE_COMMAND}")", "COMMAND true");
  EXPECT_EQ(build("tenon", "").status, 0);
  EXPECT_TRUE(left_a_library());
}

TEST_F(AddPlugin, WithAMarkerOf0ThePluginWouldBeRefused) {
  edit_sdk("marker.c", "return TENON_ABI_VERSION", "return 0");
  ASSERT_EQ(build("acme", "BUNDLE outer inner").status, 0);
  EXPECT_EQ(status_in(dir_ / "b/plugin"), "abi_mismatch");
}

}  // namespace
}  // namespace tenon::test
