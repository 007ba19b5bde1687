// Loads a compiled region, packs its weights, and runs it.
#include <algorithm>
#include <cstring>

#include "program.hpp"

namespace conv {
namespace {

using namespace tenon::plugin;

// Packed, a block of `lanes` filters is their biases and then their weights, tap by tap. A group's
// last block is filled up with zeros.
struct PackedLayer : Layer {
  int64_t lanes;
  const float* weights;

  int64_t taps() const { return channels * height.kernel * width.kernel; }
  int64_t blocks() const { return (filters + lanes - 1) / lanes; }
  int64_t block_size() const { return (1 + taps()) * lanes; }
};

const float* pack(const PackedLayer& layer, Value w, Value b, ConstantStore store) {
  const size_t count = layer.groups * layer.blocks() * layer.block_size();
  const auto fill = [&](void* bytes) {
    auto* packed = static_cast<float*>(bytes);
    std::fill_n(packed, count, 0.0F);
    for (int64_t filter = 0; filter < layer.groups * layer.filters; ++filter) {
      const int64_t within = filter % layer.filters;
      const int64_t block = (filter / layer.filters * layer.blocks()) + (within / layer.lanes);
      float* lane = packed + (block * layer.block_size()) + (within % layer.lanes);
      if (b) lane[0] = b.data<float>()[filter];
      for (int64_t tap = 0; tap < layer.taps(); ++tap) {
        lane[(1 + tap) * layer.lanes] = w.data<float>()[(filter * layer.taps()) + tap];
      }
    }
  };
  // The store knows the bytes by this name and by w and b, so it must hold all else that they
  // depend on. Every shape, thread and model with these weights then shares them.
  const std::string layout =
      std::to_string(layer.lanes) + " lanes, " + std::to_string(layer.groups) + " groups";
  return static_cast<const float*>(store.get(layout, {w, b}, count * sizeof(float), fill).get());
}

// One block of filters, on one group of one image.
void convolve(const PackedLayer& layer, int64_t task, const float* input, float* output) {
  const Axis& h = layer.height;
  const Axis& w = layer.width;
  const int64_t plane = task / layer.blocks();
  const int64_t first = task % layer.blocks() * layer.lanes;
  const float* block =
      layer.weights + (task % (layer.groups * layer.blocks()) * layer.block_size());
  input += plane * layer.channels * h.input * w.input;
  output += ((plane * layer.filters) + first) * h.output * w.output;
  for (int64_t pixel = 0; pixel < h.output * w.output; ++pixel) {
    float sums[kMostLanes];
    std::copy_n(block, layer.lanes, sums);
    const float* weights = block + layer.lanes;
    for (int64_t channel = 0; channel < layer.channels; ++channel) {
      for (int64_t i = 0; i < h.kernel; ++i) {
        const int64_t y = (pixel / w.output * h.stride) + (i * h.dilation) - h.before;
        for (int64_t j = 0; j < w.kernel; ++j, weights += layer.lanes) {
          const int64_t x = (pixel % w.output * w.stride) + (j * w.dilation) - w.before;
          if (y < 0 || y >= h.input || x < 0 || x >= w.input) continue;
          const float value = input[(((channel * h.input) + y) * w.input) + x];
          for (int64_t lane = 0; lane < layer.lanes; ++lane) sums[lane] += value * weights[lane];
        }
      }
    }
    for (int64_t lane = 0; lane < std::min(layer.lanes, layer.filters - first); ++lane) {
      output[(lane * h.output * w.output) + pixel] =
          std::min(std::max(sums[lane], layer.low), layer.high);
    }
  }
}

class Region : public Delegate {
 public:
  explicit Region(const BackendInitContext& context) {
    const std::string_view blob = context.blob();
    const auto matches = context.graph().matches();
    if (blob.size() != sizeof(Header) + (matches.size() * sizeof(Layer))) {
      throw Failure(fail("the blob is not this region's"));
    }
    std::memcpy(&header_, blob.data(), sizeof(Header));
    for (size_t i = 0; i < matches.size(); ++i) {
      Layer layer = {};
      std::memcpy(&layer, blob.data() + sizeof(Header) + (i * sizeof(Layer)), sizeof(Layer));
      PackedLayer packed = {layer, header_.lanes, nullptr};
      packed.weights =
          pack(packed, matches[i].value("w"), matches[i].value("b"), context.constants());
      layers_.push_back(packed);
    }
  }

  Status execute(const ExecuteContext& context) override {
    unsigned char* arena = context.scratch(header_.arena_bytes);
    const auto writable = [&](Place place) {
      return place.home == Place::Arena ? reinterpret_cast<float*>(arena + place.at)
                                        : context.output(place.at).data<float>();
    };
    for (const PackedLayer& layer : layers_) {
      if (context.should_stop()) return fail("stopped between two layers", Code::Stopped);
      const float* input = layer.from.home == Place::Input
                               ? context.input(layer.from.at).data<float>()
                               : writable(layer.from);
      float* output = writable(layer.to);
      const auto run = [&](size_t begin, size_t end, size_t /*worker*/) {
        for (size_t task = begin; task < end; ++task)
          convolve(layer, static_cast<int64_t>(task), input, output);
      };
      context.threads().parallel_for(layer.batch * layer.groups * layer.blocks(), 1, run);
    }
    return {};
  }

 private:
  Header header_ = {};
  std::vector<PackedLayer> layers_;
};

}  // namespace

std::unique_ptr<Delegate> load_region(const BackendInitContext& context) {
  return std::make_unique<Region>(context);
}

}  // namespace conv
