// Files read the same however they were saved, and what is not JSON is named for its cause.
#include <sys/stat.h>

#include <random>

#include "base/text.hpp"
#include "reading.hpp"
#include "support/files.hpp"

namespace tenon::test {
namespace {

template <class Char>
std::string wide_bytes(std::basic_string_view<Char> text, bool big_endian) {
  std::string bytes;
  for (const Char unit : text) {
    for (size_t i = 0; i < sizeof(Char); ++i) {
      bytes += static_cast<char>(unit >> (8 * (big_endian ? sizeof(Char) - 1 - i : i)));
    }
  }
  return bytes;
}

TEST(FileFormat, EveryUnicodeEncodingReadsTheSame) {
  const std::string utf8 = "\uFEFF{\"backends\":{\"acme\":{\"options\":{\r\n\"label\":\"é€😀\"}}}}";
  const std::u16string_view utf16 =
      u"\uFEFF{\"backends\":{\"acme\":{\"options\":{\r\n\"label\":\"é€😀\"}}}}";
  const std::u32string_view utf32 =
      U"\uFEFF{\"backends\":{\"acme\":{\"options\":{\r\n\"label\":\"é€😀\"}}}}";
  std::vector<std::string> files = {utf8, utf8.substr(3)};
  for (const bool big_endian : {false, true}) {
    for (const size_t skipped : {0, 1}) {
      files.push_back(wide_bytes(utf16.substr(skipped), big_endian));
      files.push_back(wide_bytes(utf32.substr(skipped), big_endian));
    }
  }
  for (const std::string& file : files) {
    EXPECT_EQ(Reading(file).option("label"), "\"é€😀\" from deploy.json:2:1");
  }
}

TEST(FileFormat, ManifestsTakeTheSameLiberties) {
  const std::u16string_view text =
      u"\uFEFF{\r\n\"$schema\": \"x\", // é\r\n\"manifest_version\": 1.0, \"id\": \"acme\", /**/"
      u"\"version\": \"1\", \"library\": \"my libs/é.so\", \"abi\": 1,\r\n}";
  const ManifestFile file = parse_manifest(wide_bytes(text, false), "/opt/acme.json");
  ASSERT_FALSE(file.error) << file.error->message;
  EXPECT_EQ(file.manifest.library, "/opt/my libs/é.so");
  EXPECT_THAT(file.manifest.notes, ::testing::IsEmpty());
}

TEST(FileFormat, CommentsTrailingCommasAndSchemaKeyAreAccepted) {
  const Reading reading(
      "// head \xE9\n{/* a \" */ \"$schema\": \"s\", \"prefer\": [\"acme\", /**/],\n"
      "\"backends\": {\"acme\": {\"options\": {\"label\" /* : */ : \"http://a/*b*/\\\"//\",},},},"
      "} // tail");
  EXPECT_EQ(reading.option("label"), R"("http://a/*b*/\"//" from deploy.json:3:35)");
  EXPECT_EQ(reading.config.order({}).backends.size(), 1);
}

TEST(FileFormat, LinesEndInAnyWayAndColumnsCountCharacters) {
  for (const std::string end : {"\n", "\r\n", "\r"}) {
    const std::string text = formatted("{{ // one{0}{0}/* é😀 */ \"treads\": 1}}", end);
    EXPECT_THAT(Reading(text).failure(), ::testing::StartsWith("deploy.json:3:10: "));
  }
}

TEST(FileFormat, NumbersTakeTheDeclaredType) {
  const Reading reading(acme_options(R"("device": 4.0, "gain": 4)"));
  EXPECT_EQ(reading.option("device"), "4 from deploy.json:2:1");
  EXPECT_EQ(reading.option("gain"), "4.0 from deploy.json:2:16");
  EXPECT_EQ(Reading(R"({"probe_timeout_ms": 1e3})").config.settings().probe_timeout_ms, 1000);
  EXPECT_EQ(Reading(acme_options(R"("gain": 0.7300000000000001)")).option("gain"),
            "0.7300000000000001 from deploy.json:2:1");
}

TEST(FileFormat, WhatIsNotJsonIsNamedForItsCause) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"", "1:1: the file is empty"},
      {"\xEF\xBB\xBF \r\n// nothing\n", "1:1: the file is empty"},
      {R"({"fallback": True})", "1:14: True is not JSON; write it in lower case, true"},
      {R"({"cache_dir": None})", "1:15: None is not JSON"},
      {R"({“threads”: 4})", "1:2: curly quotes"},
      {R"({"use": [“acme”]})", "1:10: curly quotes"},
      {"{\"use\": [\"acme”]}", "1:10: curly quotes"},
      {R"({'threads': 4})", "1:2: single quotes"},
      {R"({threads: 4})", "1:2: expected a key in double quotes, but found \"threads\""},
      {R"({"use": [acme]})", "1:10: expected a value, but found \"acme\" with no double quotes"},
      {R"({"fallback": trueish})", "1:14: expected a value, but found \"trueish\""},
      {R"({"threads": 04})", "1:13: \"04\" is not a JSON number"},
      {R"({"probe_timeout_ms": 5s})", "1:22: \"5s\" is not a JSON number"},
      {R"({"threads": NaN})", "1:13: \"NaN\" is not JSON; write a finite number"},
      {R"({"threads": 1e999})", "1:13: this number is too large"},
      {R"({"threads": })", "1:13: expected a value, but found \"}\""},
      {R"({"threads" = 4})", "1:12: expected \":\" after the key"},
      {"{\"threads\": 4\n \"use\": []}", "2:2: expected \",\" or \"}\" before \"use\""},
      {R"({"use": ["a" "b"]})", "1:14: expected \",\" or \"]\" before \"b\""},
      {R"({"use": ["a",,]})", "1:14: expected a value"},
      {"{\"threads\":\u00A04}", "1:12: there is a non-breaking or invisible space"},
      {"# note\n{}", "1:1: a comment starts with //"},
      {"```json\n{}\n```", "1:1: a Markdown code fence"},
      {"{} /* note", "1:4: this comment is never closed"},
      {R"({"cache_dir": "C:\data"})", "1:15: this string holds a backslash"},
      {"{\"cache_dir\": \"caf\xE9\"}", "1:15: this string is not UTF-8"},
      {"{\"cache_dir\": \"a\tb\"}", "1:15: this string holds a tab"},
      {"{\"cache_dir\": \"a\n}", "1:15: this string is not closed"},
      {"{\n\"use\": [\"a\"", "2:12: the file ends before the \"[\" on line 2 is closed"},
      {"{}\n{}", "2:1: expected the end of the file"},
      {"[]", "1:1: the file must hold one JSON object"},
      {"4", "1:1: the file must hold one JSON object"},
      {"\xFF\xFE{", " the file is binary, or damaged UTF-16"},
  };
  for (const auto& [text, cause] : cases) {
    const Reading reading(text);
    EXPECT_THAT(reading.failure(), ::testing::StartsWith("deploy.json:" + cause)) << text;
    EXPECT_EQ(reading.status.error().code, ErrorCode::InvalidConfig);
  }
}

TEST(FileFormat, LimitsAreExact) {
  constexpr size_t kMebibyte = 1 << 20;
  std::string comments;
  while (comments.size() < kMebibyte - 4) comments += "/**/";
  EXPECT_OK(Reading(comments + "{}  ").status);
  EXPECT_THAT(Reading(comments + "{}   ").failure(), HasSubstr("the limit is 1 MiB"));

  const auto nested = [](size_t lists) {
    return parse_manifest(
        manifest_text("\"x\": " + std::string(lists, '[') + std::string(lists, ']')), "a.json");
  };
  EXPECT_FALSE(nested(31).error);
  EXPECT_EQ(nested(32).error->message, "a.json:2:37: nested more than 32 levels deep");
  EXPECT_EQ(nested(500'000).error->message, nested(32).error->message);
}

TEST(FileFormat, WhatIsNotASmallFileIsRefusedUnread) {
  const TempDir dir;
  ASSERT_EQ(mkfifo((dir / "pipe.json").c_str(), 0600), 0);
  std::filesystem::resize_file(dir.write("huge.json", "{}"), uint64_t{1} << 32U);
  const auto failure = [](const std::filesystem::path& file) {
    const Result<Config> config = Config::read({.config_file = file});
    EXPECT_EQ(config.error().code, ErrorCode::InvalidConfig);
    return config.error().message;
  };
  EXPECT_THAT(failure(dir / "pipe.json"), HasSubstr("pipe.json: expected a file"));
  EXPECT_THAT(failure(dir.path()), HasSubstr("it is a folder"));
  EXPECT_THAT(failure(dir / "absent.json"), HasSubstr("absent.json: cannot read"));
  EXPECT_THAT(failure(dir / "huge.json"), HasSubstr("the limit is 1 MiB"));
}

TEST(FileFormat, UsersTextStaysTextInMessages) {
  EXPECT_THAT(Reading(R"({"\u001b[2J\n": 1})").failure(), HasSubstr(R"("\x1b[2J\x0a")"));
}

TEST(FileFormat, AnyDamageGivesAnErrorThatNamesTheFile) {
  const std::string whole = read_file(source_dir() / "manifests/examples/mixed-fleet.json");
  const std::string_view noise = "{}[]\",:/*\\ \n0e-t\xC3";
  std::mt19937 random(1);
  int refused = 0;
  for (int round = 0; round < 500; ++round) {
    std::string text = whole.substr(0, round % 5 == 0 ? 1 + random() % whole.size() : whole.size());
    text[random() % text.size()] = noise[random() % noise.size()];
    const Reading reading(text, {}, {});
    if (reading.status) continue;
    ++refused;
    ASSERT_THAT(reading.failure(), ::testing::ContainsRegex("^deploy.json:[0-9]+:[0-9]+: "))
        << text;
  }
  EXPECT_GT(refused, 250);
}

}  // namespace
}  // namespace tenon::test
