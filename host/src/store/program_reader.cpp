#include <program_generated.h>

#include <algorithm>
#include <cstring>
#include <set>

#include "base/error.hpp"
#include "base/values.hpp"
#include "graph/operators.hpp"
#include "platform/machine.hpp"
#include "store/container.hpp"
#include "store/content_ids.hpp"
#include "store/program_file.hpp"

namespace tenon {
namespace {

void require_sound(bool condition, std::string_view fault) {
  if (!condition) raise(ErrorCode::InvalidModel, "the program is damaged: {}", fault);
}

std::string text_from(const flatbuffers::String* text) {
  return text == nullptr ? "" : text->str();
}

Digest digest_from(const fb::Hash& hash) { return {hash.low(), hash.high()}; }

// Copied as bytes, since the verifier does not promise that 64-bit elements are aligned.
template <class T>
std::vector<T> numbers_from(const flatbuffers::Vector<T>* stored) {
  std::vector<T> numbers(stored == nullptr ? 0 : stored->size());
  if (!numbers.empty()) std::memcpy(numbers.data(), stored->Data(), numbers.size() * sizeof(T));
  return numbers;
}

template <class T, class Read>
auto list_from(const flatbuffers::Vector<flatbuffers::Offset<T>>* stored, const Read& read) {
  std::vector<decltype(read(*stored->Get(0)))> items;
  if (stored == nullptr) return items;
  items.reserve(stored->size());
  for (const T* item : *stored) items.push_back(read(*item));
  return items;
}

std::vector<std::string> texts_from(
    const flatbuffers::Vector<flatbuffers::Offset<flatbuffers::String>>* stored) {
  return list_from(stored, [](const flatbuffers::String& text) { return text.str(); });
}

ProgramHeader checked_header(const SharedBytes& bytes) {
  ProgramHeader header;
  if (bytes.size() < sizeof(header)) {
    raise(ErrorCode::InvalidModel,
          "the program is truncated: it has {} bytes; expected at least {}", bytes.size(),
          sizeof(header));
  }
  std::memcpy(static_cast<void*>(&header), bytes.data(), sizeof(header));
  require_sound(header.checksum == header.own_checksum(), "its header fails its checksum");
  if (header.format != kProgramFormat && header.format != kProgramFormat + 1) {
    raise(ErrorCode::Unsupported,
          "the program has format {}, and this release reads formats {} and {}; upgrade Tenon",
          header.format, kProgramFormat, kProgramFormat + 1);
  }
  if (bytes.size() != header.file_size) {
    raise(ErrorCode::InvalidModel, "the program is {}: it has {} bytes; expected {}",
          bytes.size() < header.file_size ? "truncated" : "too long", bytes.size(),
          header.file_size);
  }
  require_sound(sizeof(header) + header.index_size <= header.data_offset &&
                    header.data_offset <= bytes.size() && header.data_offset % kAlignment == 0 &&
                    header.index_size < FLATBUFFERS_MAX_BUFFER_SIZE,
                "its index lies outside it");
  return header;
}

// The checksum catches accidents; this keeps a file that was made wrongly from reaching a kernel.
void check_structure(const Graph& graph, size_t source_nodes) {
  std::vector<bool> defined(graph.values.size());
  for (size_t id = 0; id < defined.size(); ++id) defined[id] = graph.values[id].constant != nullptr;
  const auto is_value = [&](ValueId id) { return id >= 0 && std::cmp_less(id, defined.size()); };
  const auto define = [&](ValueId id) {
    require_sound(is_value(id) && !defined[id], "a value is made twice, or does not exist");
    defined[id] = true;
  };
  const auto use = [&](ValueId id) {
    require_sound(is_value(id) && defined[id], "a value is read before it is made");
  };
  std::ranges::for_each(graph.inputs, define);
  for (const Node& node : graph.nodes) {
    for (const ValueId id : node.inputs) {
      if (id != kNone) use(id);
    }
    for (const ValueId id : node.outputs) {
      if (id != kNone) define(id);
    }
    for (const int32_t origin : node.origins) {
      require_sound(origin >= 0 && std::cmp_less(origin, source_nodes), "a node has no origin");
    }
  }
  std::ranges::for_each(graph.outputs, use);
}

ModelMetadata metadata_from(const fb::Metadata& stored) {
  ModelMetadata read;
  read.producer_name = text_from(stored.producer_name());
  read.producer_version = text_from(stored.producer_version());
  read.domain = text_from(stored.domain());
  read.description = text_from(stored.description());
  read.graph_name = text_from(stored.graph_name());
  read.graph_description = text_from(stored.graph_description());
  if (stored.has_version()) read.version = stored.version();
  const auto property = [](const fb::Property& each) {
    return std::pair(text_from(each.key()), texts_from(each.values()));
  };
  for (const auto& [key, values] : list_from(stored.custom(), property)) {
    read.custom[key] = join(values);
  }
  for (auto& each : list_from(stored.denotations(), property)) {
    read.denotations.insert(std::move(each));
  }
  return read;
}

ConstantPtr strings_from(const Shape& shape, const Section& data) {
  require_sound(data.intact(), "a constant fails its checksum");
  const Result<size_t> count = element_count(shape);
  require_sound(count && *count <= data.bytes.size(), "a constant's size is not its shape's");
  std::vector<StringElement> strings(*count);
  unpack_strings(data.bytes.text(), strings);
  return make_constant(shape, strings);
}

class ProgramReader {
 public:
  ProgramReader(SharedBytes data, const fb::Program& index)
      : data_(std::move(data)),
        from_another_host_(text_from(index.producer()) != "tenon " TENON_VERSION ||
                           text_from(index.architecture()) != machine_architecture()) {
    constants_ = list_from(index.constants(), [&](const auto& each) { return constant(each); });
  }

  StoredMethod method(const fb::Method& stored) {
    StoredMethod read{text_from(stored.name()), {}, {}};
    used_.clear();
    Model& model = read.model;
    model.source_nodes = list_from(stored.source_nodes(), [](const fb::SourceNode& each) {
      return SourceNode{text_from(each.name()), text_from(each.op())};
    });
    source_nodes_ = model.source_nodes.size();
    model.graph = graph(*stored.graph());
    model.declared_outputs =
        list_from(stored.declared_outputs(), [&](const fb::Value& each) { return value(each); });
    require_sound(model.declared_outputs.size() == model.graph.outputs.size(),
                  "a method's outputs are not those that it declares");
    for (const size_t index : used_) {
      const Section& bytes = constants_[index].second;
      if (bytes.bytes.size() > kSmallConstantBytes) read.unverified.push_back(bytes);
    }
    read.saved.backends =
        list_from(stored.backends(), [&](const auto& each) { return backend(each); });
    const auto read_plan = [&](const fb::Plan& each) {
      return plan(each, read.saved.backends.size());
    };
    read.saved.plans = list_from(stored.plans(), read_plan);
    read.saved.later_plans = list_from(stored.later_plans(), read_plan);
    read.saved.rewrites = stored.rewrites();
    if (stored.metadata() != nullptr) model.metadata = metadata_from(*stored.metadata());
    return read;
  }

 private:
  Section section(const fb::Extent* stored) const {
    fb::Extent extent;
    std::memcpy(static_cast<void*>(&extent), stored, sizeof(extent));
    require_sound(extent.offset() <= data_.size() && extent.offset() % kAlignment == 0 &&
                      extent.size() <= data_.size() - extent.offset(),
                  "a section lies outside it");
    return {data_.part(extent.offset(), extent.size()), digest_from(extent.checksum())};
  }

  std::pair<ConstantPtr, Section> constant(const fb::Constant& stored) const {
    const auto dtype = static_cast<DType>(stored.dtype());
    const Shape shape = numbers_from(stored.shape());
    const Section data = section(stored.data());
    if (dtype == DType::String) return {strings_from(shape, data), data};
    const Result<size_t> size = byte_size(dtype, shape);
    require_sound(!is_container(dtype) && size && *size == data.bytes.size(),
                  "a constant's size is not its shape's");
    require_sound(*size > kSmallConstantBytes || data.intact(), "a constant fails its checksum");
    return {make_constant(dtype, shape, data.bytes, content_id(dtype, shape, data.checksum)), data};
  }

  ConstantPtr constant_at(int32_t index) {
    if (index == kNone) return nullptr;
    require_sound(index >= 0 && std::cmp_less(index, constants_.size()), "a constant is missing");
    used_.insert(index);
    return constants_[index].first;
  }

  Value value(const fb::Value& stored) {
    Value read{.name = text_from(stored.name()),
               .dtype = static_cast<DType>(stored.dtype()),
               .dim_names = texts_from(stored.dim_names()),
               .per_shape = stored.per_shape(),
               .content = {static_cast<DType>(stored.element()), static_cast<DType>(stored.key()),
                           stored.optional()}};
    if (stored.shape() != nullptr) read.shape = numbers_from(stored.shape());
    if (ConstantPtr held = constant_at(stored.constant())) read.set_constant(std::move(held));
    return read;
  }

  Attribute attribute(const fb::Attribute& stored) {
    Attribute read{text_from(stored.name()),     static_cast<AttributeType>(stored.type()),
                   numbers_from(stored.ints()),  numbers_from(stored.floats()),
                   texts_from(stored.strings()), constant_at(stored.tensor())};
    if (stored.graph() != nullptr)
      read.graph = std::make_shared<const Graph>(graph(*stored.graph()));
    // In the order of AttributeType, whose lists follow its single values.
    const std::array<size_t, 5> counts = {read.floats.size(), read.ints.size(), read.strings.size(),
                                          read.tensor ? 1U : 0U, read.graph ? 1U : 0U};
    const int32_t type = stored.type();
    require_sound(type >= 1 && type <= 8, "an attribute has no known type");
    const size_t own = static_cast<size_t>(type - 1) % counts.size();
    for (size_t i = 0; i < counts.size(); ++i) {
      require_sound(i == own ? type > 5 || counts[i] == 1 : counts[i] == 0,
                    "an attribute's value is not of its type");
    }
    return read;
  }

  Node node(const fb::Node& stored) {
    Node read{text_from(stored.name()),
              text_from(stored.op()),
              text_from(stored.domain()),
              stored.version(),
              numbers_from(stored.inputs()),
              numbers_from(stored.outputs()),
              list_from(stored.attributes(), [&](const auto& each) { return attribute(each); }),
              numbers_from(stored.origins())};
    normalise(read);
    return read;
  }

  Graph graph(const fb::Graph& stored) {
    Graph read{list_from(stored.values(), [&](const fb::Value& each) { return value(each); }),
               list_from(stored.nodes(), [&](const fb::Node& each) { return node(each); }),
               numbers_from(stored.inputs()), numbers_from(stored.outputs())};
    check_structure(read, source_nodes_);
    return read;
  }

  static EffectiveOption option(const fb::Option& stored) {
    const std::array<OptionValue, 4> values = {stored.whole() != 0, stored.whole(), stored.real(),
                                               text_from(stored.text())};
    require_sound(stored.type() >= 0 && stored.type() < 4, "an option has no known type");
    return {text_from(stored.key()), values[stored.type()], OptionStage::Compile, "the program"};
  }

  static Digest key(const fb::Hash* stored) {
    fb::Hash hash;
    std::memcpy(static_cast<void*>(&hash), stored, sizeof(hash));
    return digest_from(hash);
  }

  SavedBackend backend(const fb::Backend& stored) const {
    SavedBackend read{text_from(stored.id()), text_from(stored.version()),
                      text_from(stored.build_id()), text_from(stored.fingerprint()),
                      list_from(stored.compile_options(), option)};
    const auto product = [&](const fb::Product& each) {
      return std::pair(key(each.key()), SavedBlob{section(each.data()), text_from(each.tag())});
    };
    for (auto& blob : list_from(stored.blobs(), product)) read.blobs.insert(std::move(blob));
    for (auto& [id, packed] : list_from(stored.constants(), product)) {
      read.constants[id] = std::move(packed.section);
    }
    read.from_another_host = from_another_host_;
    return read;
  }

  static SavedPlan plan(const fb::Plan& stored, size_t backends) {
    SavedPlan read{
        list_from(stored.shapes(), [](const auto& each) { return numbers_from(each.dims()); }),
        key(stored.graph()), numbers_from(stored.placement())};
    for (const int backend : read.placement) {
      require_sound(backend >= kNone && std::cmp_less(backend, backends),
                    "a plan's backend is missing");
    }
    return read;
  }

  SharedBytes data_;
  bool from_another_host_;
  std::vector<std::pair<ConstantPtr, Section>> constants_;
  std::set<size_t> used_;
  size_t source_nodes_ = 0;
};

}  // namespace

bool is_program_file(const SharedBytes& bytes) {
  const size_t size = std::min(bytes.size(), kProgramMagic.size());
  return size > 0 && std::memcmp(bytes.data(), kProgramMagic.data(), size) == 0;
}

Result<ProgramFile> read_program_file(const SharedBytes& bytes) {
  return guarded([&]() -> Result<ProgramFile> {
    const ProgramHeader header = checked_header(bytes);
    const auto* index = reinterpret_cast<const uint8_t*>(bytes.data()) + sizeof(header);
    require_sound(digest_of(index, header.index_size) == header.index_checksum,
                  "its index fails its checksum");
    // A table takes at least 4 bytes, so the limit stops only an index that nests shared ones.
    constexpr uint32_t kDeepest = 256;
    flatbuffers::Verifier verifier(index, header.index_size, kDeepest, header.index_size / 4);
    require_sound(fb::VerifyProgramBuffer(verifier), "its index is malformed");

    const fb::Program& stored = *fb::GetProgram(index);
    ProgramReader reader(bytes.part(header.data_offset, bytes.size() - header.data_offset), stored);
    ProgramFile program{
        text_from(stored.name()),
        list_from(stored.methods(), [&](const auto& each) { return reader.method(each); })};
    require_sound(!program.methods.empty(), "it has no method");
    return program;
  });
}

}  // namespace tenon
