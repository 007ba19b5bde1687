#include "command_fixture.hpp"

namespace tenon::test {
namespace {

class PluginCheck : public CommandTest {
 protected:
  /// Returns the names of the checks that failed.
  Words failed_checks(Words more, int status = 1) {
    more.insert(more.begin(), {"plugin", "check", manifest, "--samples", "6", "--covering", "6",
                               "--save-dir", files / "saved"});
    result = tenon_json(more, status);
    Words names;
    for (const boost::json::value& check : result.at("checks").as_array()) {
      if (check.at("outcome") == "failed") names.push_back(string_at(check.as_object(), "name"));
    }
    EXPECT_EQ(result.at("failed"), names.size());
    return names;
  }

  Words failed_with(const std::string& fault, const std::string& patterns = "p 0 Neg") {
    return failed_checks({"--set", "alpha.fault=" + fault, "--set", "alpha.patterns=" + patterns});
  }

  std::string field_of(const char* check, const char* key = "detail") const {
    return string_at(named(result.at("checks"), check), key);
  }

  void edit_manifest(const std::string& from, const std::string& to) const {
    std::string text = read_file(manifest);
    mimics.folder().write("alpha.json", text.replace(text.find(from), from.size(), to));
  }

  void use_library_built_by_hand(const std::string& name) const {
    std::filesystem::copy(fixture_dir("mimic") / "by-hand", mimics.folder().path());
    edit_manifest("libfixture_mimic.so", name);
  }

  std::filesystem::path manifest = mimics.folder() / "alpha.json";
  boost::json::object result;
};

TEST_F(PluginCheck, ASoundPluginPassesEveryKindOfCheck) {
  EXPECT_EQ(failed_checks({}, 0), Words());
  for (const char* name : {"manifest", "linkage", "marker", "pattern fused", "bounds", "lifecycle",
                           "option level", "concurrency", "blob"}) {
    EXPECT_EQ(field_of(name, "outcome"), "passed") << name;
  }
  EXPECT_FALSE(std::filesystem::exists(files / "saved"));
}

TEST_F(PluginCheck, AnUnknownManifestKeyFails) {
  edit_manifest("\"abi\"", "\"prioritty\": 3, \"abi\"");
  EXPECT_EQ(failed_checks({}), Words{"manifest"});
  EXPECT_THAT(field_of("manifest"), HasSubstr("prioritty"));
}

TEST_F(PluginCheck, AMissingMarkerFails) {
  use_library_built_by_hand("libfixture_mimic_unmarked.so");
  EXPECT_EQ(failed_checks({}), Words{"marker"});
}

TEST_F(PluginCheck, LinkingTheHostFailsWhateverTheMarkerSays) {
  use_library_built_by_hand("libfixture_mimic_linked.so");
  EXPECT_EQ(failed_checks({}), Words{"linkage"});
  EXPECT_THAT(field_of("linkage"), HasSubstr("links nothing of the host"));
}

TEST_F(PluginCheck, AWrongKernelFailsItsPatternAndVerifyReplaysTheCase) {
  const std::string patterns = "good 0 Neg; ../bad 0 Tanh";
  EXPECT_EQ(failed_with("wrong_tanh", patterns), Words{"pattern ../bad"});
  const std::string saved = field_of("pattern ../bad", "case");
  EXPECT_EQ(saved, files / "saved/alpha-pattern----bad");
  Words replay = {"verify", saved, "--plugin-dir", mimics.folder().path(), "--use", "alpha"};
  EXPECT_EQ(tenon_json(replay).at("passed"), 1);
  replay.insert(replay.end(), {"--set", "alpha.fault=wrong_tanh"});
  EXPECT_EQ(tenon_json(replay, 1).at("wrong"), 1);
}

TEST_F(PluginCheck, AnOutputThatIsNotWrittenInFullFails) {
  EXPECT_EQ(failed_with("short_write"), Words{"pattern p"});
}

TEST_F(PluginCheck, APatternThatAcceptsNoCaseFails) {
  EXPECT_EQ(failed_checks(
                {"--set", "alpha.patterns=p 0 Neg; typo 0 Rellu", "--set", "alpha.decline=Neg"}),
            (Words{"pattern p", "pattern typo"}));
  EXPECT_THAT(field_of("pattern p"), HasSubstr("told to decline Neg"));
  EXPECT_THAT(field_of("pattern typo"), HasSubstr("does not know Rellu"));
}

TEST_F(PluginCheck, APatternThatDoesNotParseFails) {
  EXPECT_EQ(failed_with("", "p 0 Neg("), Words{"open"});
  EXPECT_THAT(field_of("open"), HasSubstr("column 5"));
}

TEST_F(PluginCheck, WritingOutsideItsOutputsFails) {
  EXPECT_EQ(failed_with("overrun"), Words{"bounds"});
  EXPECT_THAT(field_of("bounds"), HasSubstr("past the end of output 0"));
  EXPECT_EQ(failed_with("writes_input"), Words{"bounds"});
  EXPECT_THAT(field_of("bounds"), HasSubstr("wrote into input 0"));
}

TEST_F(PluginCheck, StateThatOutlivesItsBackendFailsTheLifecycle) {
  EXPECT_EQ(failed_with("global_device"), Words{"lifecycle"});
  EXPECT_THAT(field_of("lifecycle"), HasSubstr("after another backend was closed"));
}

TEST_F(PluginCheck, ADeclaredOptionValueThatBreaksItFails) {
  EXPECT_EQ(failed_with("option"), Words{"option level"});
  EXPECT_THAT(field_of("option level"), HasSubstr("set to 3"));
}

TEST_F(PluginCheck, DelegatesThatShareABufferFail) {
  EXPECT_EQ(failed_with("shared_buffer"), Words{"concurrency"});
}

TEST_F(PluginCheck, ABlobThatWorksOnlyInItsOwnProcessFails) {
  EXPECT_EQ(failed_with("process_in_blob"), Words{"blob"});
}

TEST_F(PluginCheck, ACrashFailsOneCheckAndTheRestGoOn) {
  EXPECT_EQ(failed_with("crash", "p 0 Neg; q 0 Abs"), (Words{"pattern p", "pattern q"}));
  EXPECT_THAT(field_of("pattern q"), HasSubstr("Abs on float32"));
  EXPECT_TRUE(std::filesystem::exists(field_of("pattern q", "case") + "/model.onnx"));
  EXPECT_EQ(field_of("lifecycle", "outcome"), "passed");
}

TEST_F(PluginCheck, AHangFailsItsCheck) {
  EXPECT_THAT(failed_checks({"--set", "alpha.fault=hang", "--set", "alpha.patterns=p 0 Neg",
                             "--timeout-ms", "3000"}),
              ::testing::Contains("pattern p"));
  EXPECT_THAT(field_of("pattern p"), HasSubstr("no answer within 3000 ms"));
}

TEST_F(PluginCheck, AVendorsOwnOperatorIsCheckedOnlyOnSuppliedCases) {
  Words arguments = {"--set", "alpha.patterns=p 0 acme::Twice"};
  failed_checks(arguments, 0);
  EXPECT_EQ(field_of("pattern p", "outcome"), "skipped");
  EXPECT_THAT(field_of("pattern p"), HasSubstr("no reference for acme::Twice"));

  write_case("cases/twice", single("Twice", "acme"), pair_of(1, 2), pair_of(2, 4));
  arguments.insert(arguments.end(), {"--cases", files / "cases"});
  failed_checks(arguments, 0);
  EXPECT_EQ(result.at("skipped"), 0);

  write_case("cases/twice", single("Twice", "acme"), pair_of(1, 2), pair_of(2, 5));
  EXPECT_EQ(failed_checks(arguments), Words{"case " + (files / "cases/twice").native()});
}

}  // namespace
}  // namespace tenon::test
