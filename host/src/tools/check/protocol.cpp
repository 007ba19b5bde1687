#include "tools/check/protocol.hpp"

namespace tenon::check {
namespace {

template <class Text>
void write_texts(WireWriter& out, const std::vector<Text>& texts) {
  out.put(texts.size());
  for (const Text& text : texts) out.text(std::string(text));
}

template <class Text>
void read_texts(WireReader& in, std::vector<Text>& texts) {
  texts.resize(in.count());
  for (Text& text : texts) text = in.text();
}

}  // namespace

std::string Assignment::encode() const {
  WireWriter out;
  out.text(settings.manifest.native()).text(settings.host.config_file.native());
  write_texts(out, settings.host.plugin_dirs);
  write_texts(out, settings.host.set);
  write_texts(out, settings.case_folders);
  out.put(settings.host.threads).put(settings.samples).put(settings.covering).put(settings.seed);
  out.put(finished.size());
  for (const auto& [name, outcome] : finished) out.text(name).put(outcome);
  return out.text(handover).text(crashed_check).text(crashed_case).bytes();
}

Assignment Assignment::decode(std::string_view bytes) {
  WireReader in(bytes);
  Assignment result = {{in.text()}};
  CheckSettings& read = result.settings;
  read.host.config_file = in.text();
  read_texts(in, read.host.plugin_dirs);
  read_texts(in, read.host.set);
  read_texts(in, read.case_folders);
  read.host.threads = in.get<int>();
  read.samples = in.get<size_t>();
  read.covering = in.get<size_t>();
  read.seed = in.get<uint32_t>();
  for (size_t left = in.count(); left > 0; --left) {
    const std::string name = in.text();
    result.finished[name] = in.choice(Outcome::Skipped);
  }
  result.handover = in.text();
  result.crashed_check = in.text();
  result.crashed_case = in.text();
  return result;
}

HostOptions host_options_for(const CheckSettings& settings, const Manifest& manifest) {
  HostOptions options = settings.host;
  options.plugin_dirs.insert(options.plugin_dirs.begin(), manifest.path.parent_path());
  options.use = {manifest.id + '@' + manifest.version};
  options.prefer.clear();
  options.fallback = true;
  return options;
}

}  // namespace tenon::check
