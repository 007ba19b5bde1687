#include "reading.hpp"

namespace tenon::test {
namespace {

using ::testing::ElementsAre;

std::string manifest_failure(const std::string& text) {
  const ManifestFile file = parse_manifest(text, "a.json");
  return file.error ? file.error->message : "no error";
}

TEST(Manifest, EveryFieldIsRead) {
  const std::string members = R"("description": "Acme NPU", "priority": 80, "offline_compile": true,
    "requires": {"arch": ["x86_64"], "cpu_features": ["avx2"], "files": ["/dev/acme0", "./fw.bin"]},
    "sha256": ")" + std::string(64, 'A') +
                              '"';
  const ManifestFile file = parse_manifest(manifest_text(members), "/opt/acme/acme.json");
  ASSERT_FALSE(file.error) << file.error->message;
  const Manifest& manifest = file.manifest;
  EXPECT_EQ(manifest.id, "acme");
  EXPECT_EQ(manifest.version, "2.1.0");
  EXPECT_EQ(manifest.description, "Acme NPU");
  EXPECT_EQ(manifest.library, "/opt/acme/libacme.so");
  EXPECT_EQ(manifest.abi, 1);
  EXPECT_EQ(manifest.priority, 80);
  EXPECT_TRUE(manifest.offline_compile);
  EXPECT_EQ(manifest.sha256, std::string(64, 'a'));
  EXPECT_THAT(manifest.requirements.arch, ElementsAre("x86_64"));
  EXPECT_THAT(manifest.requirements.cpu_features, ElementsAre("avx2"));
  EXPECT_THAT(manifest.requirements.files, ElementsAre("/dev/acme0", "/opt/acme/fw.bin"));
}

TEST(Manifest, PriorityIs70AndStageIsInitUnlessStated) {
  const ManifestPtr manifest = acme();
  EXPECT_EQ(manifest->priority, 70);
  EXPECT_EQ(manifest->find_option("label")->stage, OptionStage::Init);
  EXPECT_EQ(manifest->find_option("device")->stage, OptionStage::Open);
  EXPECT_EQ(manifest->find_option("unit")->stage, OptionStage::Compile);
  EXPECT_EQ(manifest->find_option("gain")->stage, OptionStage::Run);
  EXPECT_EQ(manifest->find_option("gain")->default_value, OptionValue(1.0));
}

TEST(Manifest, EveryMissingKeyIsNamedAndTheIdIsKept) {
  const ManifestFile file = parse_manifest(R"({"id": "acme", "version": "2"})", "a.json");
  EXPECT_EQ(file.error->message,
            "a.json:1:1: the manifest lacks the required key \"manifest_version\"\n"
            "a.json:1:1: the manifest lacks the required key \"library\"\n"
            "a.json:1:1: the manifest lacks the required key \"abi\"");
  EXPECT_EQ(file.manifest.id, "acme");
}

TEST(Manifest, LaterFormatIsNotJudgedByTodaysRules) {
  const std::string failure = manifest_failure(R"({"manifest_version": 2, "options": []})");
  EXPECT_THAT(failure, HasSubstr("1:22: manifest_version 2 is from a later format"));
  EXPECT_EQ(failure.find('\n'), std::string::npos);
}

TEST(Manifest, UnknownKeysAreNotesAndUnknownRequirementsAreKept) {
  const ManifestFile file =
      parse_manifest(manifest_text(R"("prority": 1, "requires": {"kernel": "6"},
                       "options": {"a": {"type": "int", "defualt": 1}})"),
                     "a.json");
  ASSERT_FALSE(file.error);
  EXPECT_THAT(file.manifest.requirements.unknown, ElementsAre("kernel"));
  EXPECT_THAT(file.manifest.notes,
              ::testing::UnorderedElementsAre(
                  R"(a.json:2:1: unknown key "prority" in the manifest; did you mean "priority"?)",
                  HasSubstr("kernel"), HasSubstr(R"(did you mean "default"?)")));
}

TEST(Manifest, OptionsThatContradictThemselvesAreRefused) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {R"({"type": "integer"})", R"("type" must be one of "bool", "int", "float", "string")"},
      {R"({"type": "int", "default": "1"})", R"("default" must be an int, not the string "1")"},
      {R"({"type": "int", "min": 1, "default": 0})", R"("default" must be at least 1, not 0)"},
      {R"({"type": "int", "min": 2, "max": 1})", R"("max" must be at least 2, not 1)"},
      {R"({"type": "string", "min": 1})", R"("min" is only for int and float options)"},
      {R"({"type": "int", "enum": [1, 2], "default": 3})", "must be one of 1, 2, not 3"},
      {R"({"type": "int", "enum": ["a"]})", R"(each item of "enum" must be an int)"},
      {R"({"type": "int"}, "a": {"type": "int"})", R"(duplicate key "a")"},
  };
  for (const auto& [option, cause] : cases) {
    EXPECT_THAT(manifest_failure(manifest_text(R"("options": {"a": )" + option + "}")),
                HasSubstr(cause));
  }
}

TEST(Versions, AreOrderedByNumberAndPrereleasesComeFirst) {
  const std::vector<std::string> rising = {
      "0.9", "1.0.0-2", "1.0.0-rc", "1.0.0-rc.2", "1.0.0-rc.10",
      "1",   "1.0.1",   "1.2",      "1.10",       "99999999999999999999999"};
  for (size_t i = 0; i < rising.size(); ++i) {
    EXPECT_TRUE(is_version(rising[i])) << rising[i];
    for (size_t j = 0; j < rising.size(); ++j) {
      EXPECT_EQ(compare_versions(rising[i], rising[j]) <=> 0, i <=> j) << i << ' ' << j;
    }
  }
  EXPECT_EQ(compare_versions("2.1", "2.1.0+b7"), 0);
}

TEST(Versions, PinsMatchWholeParts) {
  for (const char* pin : {"", "2", "2.1", "2.1.0"}) EXPECT_TRUE(version_matches("2.1.0", pin));
  EXPECT_TRUE(version_matches("2.1.0+b7", "2.1.0"));
  EXPECT_TRUE(version_matches("2", "2.0"));
  EXPECT_FALSE(version_matches("2.10.0", "2.1"));
  EXPECT_FALSE(version_matches("21", "2"));
  EXPECT_FALSE(version_matches("2.1.0-rc.1", "2.1.0"));
  for (const char* text : {"", "@2", "acme@", "acme@v2", "acme@2.", "acme@2..1", "a/b", "a.b"}) {
    EXPECT_FALSE(parse_backend_ref(text)) << text;
  }
}

}  // namespace
}  // namespace tenon::test
