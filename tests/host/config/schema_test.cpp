// Keeps the JSON Schemas in step with the parser: walks each schema, makes documents on both sides
// of each of its rules, and expects the parser to agree.
#include <regex.h>

#include <boost/json/parse.hpp>
#include <boost/json/serialize.hpp>
#include <set>

#include "reading.hpp"
#include "support/files.hpp"

namespace tenon::test {
namespace {

namespace json = boost::json;

class SchemaWalk {
 public:
  /// The parser's complaints about a document; empty if it has none.
  using Judge = std::function<std::string(const std::string&)>;

  SchemaWalk(const std::string& file, Judge judge)
      : root_(json::parse(read_file(source_dir() / "manifests" / file)).as_object()),
        judge_(std::move(judge)) {
    walk(root_, [](const json::value& value) { return value; });
  }

  int documents() const { return documents_; }

 private:
  /// Makes the whole document around one value.
  using Embed = std::function<json::value(const json::value&)>;

  const json::object& resolved(const json::value& schema) const {
    const json::value* ref = schema.as_object().if_contains("$ref");
    return ref ? root_.at("definitions").at(ref->as_string().subview(14)).as_object()
               : schema.as_object();
  }

  static bool allows(const json::object& schema, const json::value& type) {
    const json::value& types = schema.at("type");
    if (type == "integer" && allows(schema, "number")) return true;
    return types == type || (types.is_array() && std::ranges::count(types.as_array(), type) > 0);
  }

  json::value sample(const json::object& schema) const {
    for (const char* list : {"enum", "examples"}) {
      if (schema.contains(list)) return schema.at(list).at(0);
    }
    if (schema.contains("minimum")) return schema.at("minimum");
    if (allows(schema, "integer")) return 1;
    if (allows(schema, "boolean")) return true;
    if (allows(schema, "string")) return "text";
    if (allows(schema, "array")) return json::array(1, sample(resolved(schema.at("items"))));
    json::object object;
    if (const json::value* required = schema.if_contains("required")) {
      for (const json::value& key : required->as_array()) {
        object[key.as_string()] = sample(resolved(schema.at("properties").at(key.as_string())));
      }
    }
    return object;
  }

  std::string expect(bool valid, const json::value& document) {
    ++documents_;
    const std::string text = serialize(document);
    std::string complaint = judge_(text);
    EXPECT_EQ(complaint.empty(), valid) << text << '\n' << complaint;
    return complaint;
  }

  static std::set<std::string> quoted_after(const std::string& text, std::string_view marker) {
    std::set<std::string> words;
    for (size_t open = text.find('"', text.find(marker)); open != std::string::npos;) {
      const size_t close = text.find('"', open + 1);
      words.insert(text.substr(open + 1, close - open - 1));
      open = text.find('"', close + 1);
    }
    return words;
  }

  void walk(const json::object& schema, const Embed& embed) {
    expect(true, embed(sample(schema)));
    const json::object samples = {{"null", nullptr},        {"boolean", true},
                                  {"integer", 1},           {"string", "text"},
                                  {"array", json::array()}, {"object", json::object()}};
    for (const auto& [type, value] : samples) {
      if (!allows(schema, json::string(type))) expect(false, embed(value));
    }
    if (schema.at("type") == "integer") {
      expect(false, embed(1.5));
      for (const auto& [bound, outwards] : {std::pair("minimum", -1), std::pair("maximum", 1)}) {
        expect(true, embed(schema.at(bound)));
        expect(false, embed(schema.at(bound).as_int64() + outwards));
      }
    }
    if (schema.contains("enum")) walk_choices(schema.at("enum").as_array(), embed);
    if (schema.contains("pattern")) walk_pattern(schema, embed);
    if (allows(schema, "array")) {
      expect(!schema.contains("minItems"), embed(json::array()));
      walk(resolved(schema.at("items")),
           [&](const json::value& item) { return embed(json::array(1, item)); });
    }
    if (schema.contains("properties")) {
      walk_properties(schema, embed);
    } else if (allows(schema, "object")) {
      walk_map(schema, embed);
    }
  }

  void walk_choices(const json::array& choices, const Embed& embed) {
    std::set<std::string> names = {"?"};
    for (const json::value& choice : choices) {
      expect(true, embed(choice));
      names.emplace(choice.as_string());
    }
    EXPECT_EQ(quoted_after(expect(false, embed("?")), "must be one of"), names);
  }

  void walk_pattern(const json::object& schema, const Embed& embed) {
    regex_t pattern;
    ASSERT_EQ(regcomp(&pattern, schema.at("pattern").as_string().c_str(), REG_EXTENDED), 0);
    for (const json::value& example : schema.at("examples").as_array()) {
      expect(true, embed(example));
      const std::string good(example.as_string());
      for (const std::string& text :
           {good, good + '.', good + '=', good + '-', good + '@', good + "0", '-' + good,
            "~/" + good, '~' + good, std::string()}) {
        expect(regexec(&pattern, text.c_str(), 0, nullptr, 0) == 0, embed(json::string(text)));
      }
    }
    regfree(&pattern);
  }

  void walk_map(const json::object& schema, const Embed& embed) {
    const json::object& values = resolved(schema.at("additionalProperties"));
    const auto with = [&](const json::value& key, const json::value& value) {
      json::object map;
      map[key.as_string()] = value;
      return embed(map);
    };
    walk(values, [&](const json::value& value) { return with("name", value); });
    if (const json::value* names = schema.if_contains("propertyNames")) {
      walk_pattern(resolved(*names),
                   [&](const json::value& key) { return with(key, sample(values)); });
    }
  }

  void walk_properties(const json::object& schema, const Embed& embed) {
    const json::object least = sample(schema).as_object();
    const auto with = [&](json::object object, std::string_view key, const json::value& value) {
      object[key] = value;
      return embed(object);
    };
    std::set<std::string> keys;
    for (const auto& property : schema.at("properties").as_object()) {
      keys.emplace(property.key());
      walk(resolved(property.value()),
           [&](const json::value& value) { return with(least, property.key(), value); });
    }
    // The parser lists every key that it knows, so it can know none that the schema lacks.
    EXPECT_EQ(schema.at("additionalProperties"), false);
    EXPECT_EQ(quoted_after(expect(false, with(least, "?", 1)), "the choices are"), keys);
    for (const auto& required : least) {
      json::object lacking = least;
      lacking.erase(required.key());
      expect(false, embed(lacking));
    }
    if (const json::value* never = schema.if_contains("not")) {
      json::object together = least;
      for (const json::value& key : never->at("required").as_array()) {
        together[key.as_string()] = sample(resolved(schema.at("properties").at(key.as_string())));
      }
      expect(false, embed(together));
    }
  }

  json::object root_;
  Judge judge_;
  int documents_ = 0;
};

std::string manifest_complaint(const std::string& text) {
  const ManifestFile file = parse_manifest(text, "a.json");
  if (file.error) return file.error->message;
  return file.manifest.notes.empty() ? "" : file.manifest.notes[0];
}

TEST(Schemas, ConfigSchemaAgreesWithTheParser) {
  const SchemaWalk walk("config.schema.json", [](const std::string& text) {
    const Reading reading(text, {}, {});
    return reading.status ? "" : reading.failure();
  });
  EXPECT_GT(walk.documents(), 500);
}

TEST(Schemas, ManifestSchemaAgreesWithTheParser) {
  EXPECT_GT(SchemaWalk("manifest.schema.json", manifest_complaint).documents(), 200);
}

TEST(Schemas, ShippedManifestsAndExampleConfigsAreValid) {
  std::vector<ManifestPtr> shipped;
  for (const auto& entry : std::filesystem::directory_iterator(source_dir() / "manifests")) {
    if (entry.path().extension() != ".json" || entry.path().stem().extension() == ".schema")
      continue;
    EXPECT_EQ(manifest_complaint(read_file(entry)), "") << entry.path();
    shipped.push_back(std::make_shared<Manifest>(read_manifest(entry).manifest));
  }
  int examples = 0;
  for (const auto& entry :
       std::filesystem::directory_iterator(source_dir() / "manifests/examples")) {
    EXPECT_OK(Reading(read_file(entry), {}, shipped).status) << entry.path();
    ++examples;
  }
  EXPECT_GE(examples, 3);
}

}  // namespace
}  // namespace tenon::test
