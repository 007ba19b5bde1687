#include "store/content_ids.hpp"

#include <unordered_map>

#include "platform/files.hpp"

namespace tenon {
namespace {

class ContentIds {
 public:
  void visit(Graph& graph) {
    for (Value& value : graph.values) {
      rename(value.constant);
      whole_.add(value.dtype).add(value.constant ? value.constant->id : 0);
      whole_.add_all(value.shape.value_or(Shape()));
    }
    for (Node& node : graph.nodes) {
      for (Attribute& attribute : node.attributes) {
        rename(attribute.tensor);
        if (!attribute.graph) continue;
        auto body = std::make_shared<Graph>(*attribute.graph);
        visit(*body);
        attribute.graph = std::move(body);
      }
      node.hash_operator(whole_);
      whole_.add_all(node.inputs).add_all(node.outputs);
    }
    whole_.add_all(graph.inputs).add_all(graph.outputs);
  }

  Digest digest() const { return whole_.digest(); }

 private:
  void rename(ConstantPtr& constant) {
    if (!constant || constant->bytes.size() <= kSmallConstantBytes) return;
    ConstantPtr& renamed = renamed_[constant->id];
    if (!renamed) {
      const Digest checksum = digest_of(constant->bytes.data(), constant->bytes.size());
      release_mapped_pages(constant->bytes);
      renamed = make_constant(constant->dtype, constant->shape, constant->bytes,
                              content_id(constant->dtype, constant->shape, checksum));
    }
    constant = renamed;
  }

  Hasher whole_;
  std::unordered_map<uint64_t, ConstantPtr> renamed_;
};

}  // namespace

uint64_t content_id(DType dtype, const Shape& shape, const Digest& checksum) {
  return Hasher().add(dtype).add_all(shape).add(checksum).digest().low;
}

Digest assign_content_ids(Graph& graph) {
  ContentIds ids;
  ids.visit(graph);
  return ids.digest();
}

}  // namespace tenon
