#include <program_generated.h>

#include <unordered_map>

#include "base/error.hpp"
#include "base/values.hpp"
#include "platform/files.hpp"
#include "platform/machine.hpp"
#include "store/container.hpp"
#include "store/program_file.hpp"

namespace tenon {
namespace {

using flatbuffers::Offset;

fb::Hash stored_hash(const Digest& digest) { return {digest.low, digest.high}; }

class ProgramWriter {
 public:
  explicit ProgramWriter(const ProgramFile& program) {
    const auto methods = list(program.methods, [&](const auto& each) { return method(each); });
    const auto constants = index_.CreateVector(constants_);
    const auto name = text(program.name);
    const auto producer = text("tenon " TENON_VERSION);
    const auto architecture = text(std::string(machine_architecture()));
    index_.Finish(fb::CreateProgram(index_, name, producer, constants, methods, architecture));
  }

  Status write(const std::filesystem::path& path) const {
    ProgramHeader header;
    header.format = has_new_values_ ? kProgramFormat + 1 : kProgramFormat;
    header.index_size = index_.GetSize();
    header.data_offset = round_up(sizeof(header) + header.index_size, kProgramPage);
    header.file_size = header.data_offset + data_size_;
    header.index_checksum = digest_of(index_.GetBufferPointer(), header.index_size);
    header.checksum = header.own_checksum();

    const std::unique_ptr<AtomicFile> file = AtomicFile::create(path).get();
    size_t written = 0;
    const auto put = [&](size_t offset, const void* bytes, size_t size) {
      static constexpr std::array<char, kProgramPage> kPadding = {};
      file->write(kPadding.data(), offset - written).get();
      file->write(bytes, size).get();
      written = offset + size;
    };
    put(0, &header, sizeof(header));
    put(sizeof(header), index_.GetBufferPointer(), header.index_size);
    put(header.data_offset, nullptr, 0);
    for (const auto& [offset, bytes] : sections_) {
      put(header.data_offset + offset, bytes.data(), bytes.size());
    }
    return file->commit(true);
  }

 private:
  // Each part of a table is made before the table, one statement at a time: the order of a call's
  // arguments is the compiler's choice, and the file's bytes must not be.
  template <class Items, class Make>
  auto list(const Items& items, const Make& make)
      -> Offset<flatbuffers::Vector<decltype(make(*items.begin()))>> {
    std::vector<decltype(make(*items.begin()))> made;
    made.reserve(items.size());
    for (const auto& item : items) made.push_back(make(item));
    return index_.CreateVector(made);
  }

  Offset<flatbuffers::String> text(const std::string& string) {
    return index_.CreateSharedString(string);
  }

  auto texts(const std::vector<std::string>& strings) {
    return list(strings, [&](const std::string& each) { return text(each); });
  }

  fb::Extent extent(const SharedBytes& bytes) {
    const Digest checksum = digest_of(bytes.data(), bytes.size());
    const auto [entry, is_new] = offsets_.try_emplace(checksum);
    if (is_new) {
      entry->second = round_up(data_size_, bytes.size() < kProgramPage ? kAlignment : kProgramPage);
      data_size_ = entry->second + bytes.size();
      sections_.emplace_back(entry->second, bytes);
    }
    return {entry->second, bytes.size(), stored_hash(checksum)};
  }

  SharedBytes stored_bytes(const Constant& held) {
    if (held.dtype != DType::String) return held.bytes;
    has_new_values_ = true;
    const std::string packed = pack_strings(held.elements<StringElement>());
    return copy_bytes(packed.data(), packed.size());
  }

  int32_t constant(const ConstantPtr& held) {
    if (!held) return kNone;
    const auto [entry, is_new] = constant_index_.try_emplace(held->id, constants_.size());
    if (is_new) {
      const fb::Extent data = extent(stored_bytes(*held));
      constants_.push_back(
          fb::CreateConstantDirect(index_, static_cast<int32_t>(held->dtype), &held->shape, &data));
    }
    return entry->second;
  }

  Offset<fb::Value> value(const Value& held) {
    const auto name = text(held.name);
    const auto shape = held.shape ? index_.CreateVector(*held.shape) : 0;
    const auto dim_names = held.dim_names.empty() ? 0 : texts(held.dim_names);
    const int32_t index = constant(held.constant);
    if (held.dtype == DType::String || is_container(held.dtype) || held.content.optional) {
      has_new_values_ = true;
    }
    return fb::CreateValue(index_, name, static_cast<int32_t>(held.dtype), shape, dim_names, index,
                           held.per_shape, static_cast<int32_t>(held.content.element),
                           static_cast<int32_t>(held.content.key), held.content.optional);
  }

  Offset<fb::Attribute> attribute(const Attribute& held) {
    const auto name = text(held.name);
    const auto ints = held.ints.empty() ? 0 : index_.CreateVector(held.ints);
    const auto floats = held.floats.empty() ? 0 : index_.CreateVector(held.floats);
    const auto strings = held.strings.empty() ? 0 : texts(held.strings);
    const int32_t tensor = constant(held.tensor);
    const auto body = held.graph ? graph(*held.graph) : 0;
    return fb::CreateAttribute(index_, name, static_cast<int32_t>(held.type), ints, floats, strings,
                               tensor, body);
  }

  Offset<fb::Node> node(const Node& held) {
    const auto name = text(held.name);
    const auto op = text(held.op);
    const auto domain = text(held.domain);
    const auto inputs = index_.CreateVector(held.inputs);
    const auto outputs = index_.CreateVector(held.outputs);
    const auto attributes =
        list(held.attributes, [&](const auto& each) { return attribute(each); });
    return fb::CreateNode(index_, name, op, domain, held.version, inputs, outputs, attributes,
                          index_.CreateVector(held.origins));
  }

  Offset<fb::Graph> graph(const Graph& held) {
    const auto values = list(held.values, [&](const Value& each) { return value(each); });
    const auto nodes = list(held.nodes, [&](const Node& each) { return node(each); });
    const auto inputs = index_.CreateVector(held.inputs);
    return fb::CreateGraph(index_, values, nodes, inputs, index_.CreateVector(held.outputs));
  }

  Offset<fb::Option> option(const EffectiveOption& held) {
    const auto* flag = std::get_if<bool>(&held.value);
    const auto* whole = std::get_if<int64_t>(&held.value);
    const auto* real = std::get_if<double>(&held.value);
    const auto* string = std::get_if<std::string>(&held.value);
    const auto key = text(held.key);
    return fb::CreateOption(index_, key, static_cast<int32_t>(held.value.index()),
                            whole != nullptr ? *whole : int64_t{flag != nullptr && *flag},
                            real != nullptr ? *real : 0, string != nullptr ? text(*string) : 0);
  }

  Offset<fb::Product> product(const Digest& key, const Section& section, const std::string& tag) {
    const fb::Hash hash = stored_hash(key);
    const fb::Extent data = extent(section.bytes);
    return fb::CreateProduct(index_, &hash, &data, text(tag));
  }

  Offset<fb::Backend> backend(const SavedBackend& held) {
    const auto id = text(held.id);
    const auto version = text(held.version);
    const auto build_id = text(held.build_id);
    const auto fingerprint = text(held.fingerprint);
    const auto options = list(held.compile_options, [&](const auto& each) { return option(each); });
    const auto blobs = list(held.blobs, [&](const auto& each) {
      return product(each.first, each.second.section, each.second.tag);
    });
    const auto packed = list(
        held.constants, [&](const auto& each) { return product(each.first, each.second, ""); });
    return fb::CreateBackend(index_, id, version, build_id, fingerprint, options, blobs, packed);
  }

  Offset<fb::Plan> plan(const SavedPlan& held) {
    const auto shapes =
        list(held.shapes, [&](const Shape& shape) { return fb::CreateDimsDirect(index_, &shape); });
    const fb::Hash digest = stored_hash(held.graph);
    return fb::CreatePlan(index_, shapes, &digest, index_.CreateVector(held.placement));
  }

  Offset<fb::Property> property(const std::string& key, const std::vector<std::string>& values) {
    const auto name = text(key);
    return fb::CreateProperty(index_, name, texts(values));
  }

  Offset<fb::Metadata> metadata(const ModelMetadata& held) {
    const auto producer = text(held.producer_name);
    const auto producer_version = text(held.producer_version);
    const auto domain = text(held.domain);
    const auto description = text(held.description);
    const auto graph_name = text(held.graph_name);
    const auto graph_description = text(held.graph_description);
    const auto custom =
        list(held.custom, [&](const auto& each) { return property(each.first, {each.second}); });
    const auto denotations =
        list(held.denotations, [&](const auto& each) { return property(each.first, each.second); });
    return fb::CreateMetadata(index_, producer, producer_version, domain, description, graph_name,
                              graph_description, held.version.has_value(), held.version.value_or(0),
                              custom, denotations);
  }

  Offset<fb::Method> method(const StoredMethod& held) {
    const auto name = text(held.name);
    const auto root = graph(held.model.graph);
    const auto sources = list(held.model.source_nodes, [&](const SourceNode& each) {
      const auto source_name = text(each.name);
      return fb::CreateSourceNode(index_, source_name, text(each.op));
    });
    const auto outputs = list(held.model.declared_outputs, [&](const Value& each) {
      return value({each.name, each.dtype, each.shape, each.dim_names, {}, false, each.content});
    });
    const auto backends =
        list(held.saved.backends, [&](const auto& each) { return backend(each); });
    const auto plans = list(held.saved.plans, [&](const SavedPlan& each) { return plan(each); });
    const auto later_plans =
        list(held.saved.later_plans, [&](const SavedPlan& each) { return plan(each); });
    return fb::CreateMethod(index_, name, root, sources, outputs, backends, plans,
                            held.saved.rewrites, metadata(held.model.metadata), later_plans);
  }

  flatbuffers::FlatBufferBuilder index_;
  std::vector<Offset<fb::Constant>> constants_;
  std::unordered_map<uint64_t, int32_t> constant_index_;
  std::unordered_map<Digest, size_t, DigestHash> offsets_;
  std::vector<std::pair<size_t, SharedBytes>> sections_;
  size_t data_size_ = 0;
  // Strings, containers and optionals need format 2. Without them, older releases read the file.
  bool has_new_values_ = false;
};

}  // namespace

Status write_program_file(const ProgramFile& program, const std::filesystem::path& file) {
  return guarded([&] { return ProgramWriter(program).write(file); });
}

}  // namespace tenon
