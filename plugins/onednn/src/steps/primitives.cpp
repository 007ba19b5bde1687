// The only file that sees oneDNN, and so the only one that knows versions 2 and 3 apart.
#include "steps/primitives.hpp"

#include <omp.h>
#include <sys/mman.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <map>
#include <oneapi/dnnl/dnnl.hpp>
#include <unordered_map>
#include <vector>

#include "engine/weights.hpp"

namespace tenon::onednn {
namespace {

using Descriptor = dnnl::memory::desc;
using List = dnnl::memory::dims;
using Tag = dnnl::memory::format_tag;
constexpr auto kFloat = dnnl::memory::data_type::f32;
constexpr auto kInference = dnnl::prop_kind::forward_inference;

const dnnl::engine& cpu_engine() {
  // Never destroyed: a delegate may outlive this library's static objects.
  static const auto* const engine = new dnnl::engine(dnnl::engine::kind::cpu, 0);
  return *engine;
}

#if DNNL_VERSION_MAJOR >= 3
template <class Kind, class... Arguments>
dnnl::primitive_desc describe(const dnnl::primitive_attr& attributes,
                              const Arguments&... arguments) {
  return typename Kind::primitive_desc(cpu_engine(), arguments..., attributes);
}

std::vector<List> blocking_of(const Descriptor& layout) {
  return {layout.get_padded_dims(), layout.get_strides(), layout.get_inner_blks(),
          layout.get_inner_idxs()};
}
#else
template <class Kind, class... Arguments>
dnnl::primitive_desc describe(const dnnl::primitive_attr& attributes,
                              const Arguments&... arguments) {
  return typename Kind::primitive_desc(typename Kind::desc(arguments...), attributes, cpu_engine());
}

std::vector<List> blocking_of(const Descriptor& layout) {
  const dnnl_blocking_desc_t& blocks = layout.data.format_desc.blocking;
  const auto list = [](const dnnl_dim_t* first, int count) { return List(first, first + count); };
  return {list(layout.data.padded_dims, layout.data.ndims), list(blocks.strides, layout.data.ndims),
          list(blocks.inner_blks, blocks.inner_nblks), list(blocks.inner_idxs, blocks.inner_nblks)};
}
#endif

template <class Items>
List list_of(const Items& items) {
  return {items.begin(), items.end()};
}

/// oneDNN takes its thread count from the calling thread's OpenMP setting, and at 1 starts no team.
/// Every call that describes, makes or runs a primitive is made under one of these.
class OneThread {
 public:
  OneThread() { omp_set_num_threads(1); }
  OneThread(const OneThread&) = delete;
  OneThread& operator=(const OneThread&) = delete;
  ~OneThread() { omp_set_num_threads(before_); }

 private:
  int before_ = omp_get_max_threads();
};

class Primitive {
 public:
  /// The program keeps it.
  static const Primitive* make(Builder& builder, const dnnl::primitive_desc& description) {
    // oneDNN maps 256 KiB for the generated code, and its descriptors take the rest.
    constexpr size_t kPrimitiveBytes = size_t{300} << 10U;
    const auto primitive = std::make_shared<const Primitive>(description);
    builder.own(primitive, kPrimitiveBytes);
    return primitive.get();
  }

  explicit Primitive(const dnnl::primitive_desc& description)
      : description_(description), primitive_(description) {}

  size_t workspace() const { return description_.scratchpad_desc().get_size(); }

  void execute(const float* input, const float* weights, const float* bias, float* output,
               void* scratchpad) const {
    const OneThread one_thread;
    std::unordered_map<int, dnnl::memory> memories;
    const std::pair<int, const void*> arguments[] = {
        {DNNL_ARG_SRC, input},
        {DNNL_ARG_WEIGHTS, weights},
        {DNNL_ARG_BIAS, bias},
        {DNNL_ARG_DST, output},
        {DNNL_ARG_SCRATCHPAD, workspace() == 0 ? nullptr : scratchpad}};
    for (const auto& [role, data] : arguments) {
      if (data == nullptr) continue;
      memories.emplace(role, dnnl::memory(description_.query_md(dnnl::query::exec_arg_md, role),
                                          cpu_engine(), const_cast<void*>(data)));
    }
    dnnl::stream stream(cpu_engine());
    primitive_.execute(stream, memories);
    stream.wait();
  }

 private:
  dnnl::primitive_desc description_;
  dnnl::primitive primitive_;
};

/// What one task does. Offsets are in elements.
struct Slice {
  const Primitive* primitive;
  const float* weights;
  size_t input;
  size_t first_pixel;
  size_t pixels;
};

dnnl::primitive_attr attributes_for(const Builder& builder) {
  dnnl::primitive_attr attributes;
  // With oneDNN's own scratchpad, a primitive could not run on two threads at once.
  attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);
  attributes.set_fpmath_mode(builder.settings().bfloat16 ? dnnl::fpmath_mode::bf16
                                                         : dnnl::fpmath_mode::strict);
  return attributes;
}

/// Of one image, with `rows` along its first spatial axis.
Descriptor band_of(Dims pixels, int64_t rows) {
  constexpr Tag kChannelsLast[] = {Tag::nwc, Tag::nhwc, Tag::ndhwc};
  pixels[0] = 1;
  pixels[1] = rows;
  return {list_of(permute(pixels, inverse_order(order_with_last(pixels.size(), 1)))), kFloat,
          kChannelsLast[pixels.size() - 3]};
}

/// ONNX's weights, as oneDNN's [groups, features, channels, ...].
View grouped_weights(const Convolution& convolution) {
  const auto groups = static_cast<int64_t>(convolution.groups);
  Dims dims = dims_of(convolution.weights);
  dims[0] /= groups;
  return View::row_major({}, dims.padded_to(dims.size() + (groups > 1 ? 1 : 0), groups));
}

const float* reordered_weights(Builder& builder, Value weights, const Descriptor& from,
                               const Descriptor& to) {
  // FNV-1a, since the numbers are too many for a layout.
  uint64_t hash = 0xCBF29CE484222325;
  for (const Descriptor* side : {&from, &to}) {
    for (List& list : blocking_of(*side)) {
      list.push_back(-1);
      for (const int64_t item : list) hash = (hash ^ static_cast<uint64_t>(item)) * 0x100000001B3;
    }
  }
  const Layout layout = {"onednn", {static_cast<int64_t>(hash)}};
  const size_t floats = divide_up(to.get_size(), sizeof(float));
  return builder.stored<float>(layout, {weights}, floats, [&](float* packed) {
    const FloatWeights given(builder.region(), weights);
    dnnl::memory source(from, cpu_engine(), const_cast<float*>(given.data()));
    dnnl::memory target(to, cpu_engine(), packed);
    dnnl::stream stream(cpu_engine());
    dnnl::reorder(source, target).execute(stream, source, target);
    stream.wait();
  });
}

/// Makes a convolution's primitive for each form of band: mostly the first, the last and the rest.
class Bands {
 public:
  Bands(Builder& builder, const Convolution& convolution)
      : builder_(builder), convolution_(convolution) {}

  /// For output rows [first, first + rows) of an image.
  Slice slice(int64_t image, int64_t first, int64_t rows) {
    const Window& window = convolution_.window;
    const View& input = convolution_.input;
    const View& output = convolution_.output;
    const int64_t top = (first * window.strides[0]) - window.before[0];
    const int64_t bottom = top + ((rows - 1) * window.strides[0]) + window.extent(0);
    const Form form = {rows, std::max<int64_t>(-top, 0),
                       std::max<int64_t>(bottom - input.dims[1], 0)};
    auto known = made_.find(form);
    if (known == made_.end()) known = made_.emplace(form, make(form, bottom - top)).first;
    Slice result = known->second;
    result.input = (image * input.strides[0]) + (std::max<int64_t>(top, 0) * input.strides[1]);
    const int64_t row_pixels = output.strides[1] / output.dims.back();
    result.first_pixel = ((image * output.dims[1]) + first) * row_pixels;
    result.pixels = rows * row_pixels;
    return result;
  }

  /// Whether oneDNN had nothing but its slow reference code for some band.
  bool uses_reference() const { return uses_reference_; }

 private:
  /// The rows of output, and those of padding above and below.
  using Form = std::array<int64_t, 3>;

  Slice make(const Form& form, int64_t padded_rows) {
    Window window = convolution_.window;
    window.before[0] = form[1];
    window.after[0] = form[2];
    // oneDNN counts the gaps between taps.
    for (int64_t& dilation : window.dilations) --dilation;
    const View given = grouped_weights(convolution_);
    const Descriptor bias = convolution_.epilogue.bias == nullptr
                                ? Descriptor()
                                : Descriptor({convolution_.output.dims.back()}, kFloat, Tag::a);
    // Each band chooses its own layout: one forced on it could leave only the reference code.
    const dnnl::primitive_desc description = describe<dnnl::convolution_forward>(
        attributes_for(builder_), kInference, dnnl::algorithm::convolution_direct,
        band_of(convolution_.input.dims, padded_rows - form[1] - form[2]),
        Descriptor(list_of(given.dims), kFloat, Tag::any), bias,
        band_of(convolution_.output.dims, form[0]), list_of(window.strides),
        list_of(window.dilations), list_of(window.before), list_of(window.after));
    uses_reference_ |= std::string_view(description.impl_info_str()).substr(0, 3) == "ref";
    const float* weights = reordered_weights(builder_, convolution_.weights,
                                             {list_of(given.dims), kFloat, list_of(given.strides)},
                                             description.weights_desc(0));
    return {Primitive::make(builder_, description), weights, 0, 0, 0};
  }

  Builder& builder_;
  const Convolution& convolution_;
  std::map<Form, Slice> made_;
  bool uses_reference_ = false;
};

/// The epilogue is not oneDNN's to do: its clamp turns NaN into a number.
void emit_slices(Builder& builder, const char* kind, const Slice* slices, size_t count, Place input,
                 const Epilogue& epilogue, const Matrix& output) {
  size_t workspace = 0;
  for (size_t i = 0; i < count; ++i)
    workspace = std::max(workspace, slices[i].primitive->workspace());
  builder.emit(kind, {input, epilogue.addend.place, output.place}, workspace, [=](const Run& run) {
    run.team.run(count, [&](size_t task, size_t worker) {
      const Slice& slice = slices[task];
      const Rows<float> result = run.write(output).from(slice.first_pixel);
      slice.primitive->execute(run.at(input) + slice.input, slice.weights, epilogue.bias,
                               result.data, run.workspace(worker));
      for (size_t i = 0; i < slice.pixels && epilogue.addend.place; ++i) {
        run.kernels.combine(Arithmetic::Add, result.row(i), true,
                            run.read(epilogue.addend).row(slice.first_pixel + i), true,
                            result.row(i), output.columns);
      }
      run.kernels.activate(epilogue.activation, result.data, result.data,
                           slice.pixels * output.columns);
    });
  });
}

/// oneDNN writes its kernels at run time, which MemoryDenyWriteExecute and SELinux can forbid.
std::string executable_memory_obstacle() {
  constexpr size_t kSize = 4096;
  void* page = mmap(nullptr, kSize, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (page == MAP_FAILED) return {};
  const bool allowed = mprotect(page, kSize, PROT_READ | PROT_WRITE | PROT_EXEC) == 0;
  const int number = errno;
  munmap(page, kSize);
  if (allowed) return {};
  return std::string("oneDNN generates code, and this process may not make memory executable: ") +
         std::strerror(number);
}

}  // namespace

std::string onednn_version() {
  const dnnl_version_t& version = *dnnl::version();
  return std::to_string(version.major) + "." + std::to_string(version.minor) + "." +
         std::to_string(version.patch);
}

std::string onednn_fingerprint() {
  return onednn_version() + "/" + std::to_string(static_cast<int>(dnnl::get_effective_cpu_isa()));
}

std::string onednn_obstacle() {
  if (dnnl::version()->major != DNNL_VERSION_MAJOR) {
    return "built for oneDNN " + std::to_string(DNNL_VERSION_MAJOR) + ", but " + onednn_version() +
           " was loaded";
  }
  const unsigned runtime = dnnl::version()->cpu_runtime;
  if (runtime != DNNL_RUNTIME_OMP && runtime != DNNL_RUNTIME_SEQ) {
    return "oneDNN " + onednn_version() + " was built neither for OpenMP nor for one thread";
  }
  return executable_memory_obstacle();
}

bool onednn_has_bfloat16() {
  const auto needed = static_cast<unsigned>(dnnl::cpu_isa::avx512_core_bf16);
  return (static_cast<unsigned>(dnnl::get_effective_cpu_isa()) & needed) == needed;
}

void bound_primitive_cache() {
  constexpr int kDefaultCapacity = 1024;
  constexpr int kCapacity = 64;
  if (dnnl::get_primitive_cache_capacity() == kDefaultCapacity) {
    dnnl::set_primitive_cache_capacity(kCapacity);
  }
}

bool suits_primitive(const Window& window) {
  for (size_t axis = 0; axis < window.rank(); ++axis) {
    if (std::max(window.before[axis], window.after[axis]) >= window.extent(axis)) return false;
  }
  return true;
}

void emit_primitive_convolution(Builder& builder, const Convolution& convolution) {
  const OneThread one_thread;
  const Dims& dims = convolution.output.dims;
  const Matrix output = *as_matrix(convolution.output, static_cast<size_t>(dims.back()));
  const size_t threads = builder.threads_for(output.rows * convolution.weights.size());
  const auto wanted = divide_up(threads == 1 ? 1 : 2 * threads, static_cast<size_t>(dims[0]));
  const auto rows = static_cast<int64_t>(divide_up(static_cast<size_t>(dims[1]), wanted));

  Bands bands(builder, convolution);
  auto* slices = builder.table<Slice>(static_cast<size_t>(dims[0]) * wanted);
  size_t count = 0;
  for (int64_t image = 0; image < dims[0]; ++image) {
    for (int64_t first = 0; first < dims[1]; first += rows) {
      slices[count++] = bands.slice(image, first, std::min(rows, dims[1] - first));
    }
  }
  emit_slices(builder, bands.uses_reference() ? "dnnl_reference" : "dnnl_convolution", slices,
              count, convolution.input.place, convolution.epilogue, output);
}

void emit_local_response_norm(Builder& builder, const View& input, int64_t size, float alpha,
                              float beta, float bias, const View& output) {
  const OneThread one_thread;
  const Matrix pixels = *as_matrix(output, static_cast<size_t>(output.dims.back()));
  const auto make = [&](size_t count) {
    const Descriptor line({1, output.dims.back(), 1, static_cast<int64_t>(count)}, kFloat,
                          Tag::nhwc);
    return Primitive::make(builder,
                           describe<dnnl::lrn_forward>(attributes_for(builder), kInference,
                                                       dnnl::algorithm::lrn_across_channels,
#if DNNL_VERSION_MAJOR >= 3
                                                       line,
#endif
                                                       line, size, alpha, beta, bias));
  };
  // Slices of one size, and a shorter last one, so that all shapes together need little code.
  constexpr size_t kSlicePixels = 64;
  const size_t count = divide_up(pixels.rows, kSlicePixels);
  auto* slices = builder.table<Slice>(count);
  for (size_t i = 0; i < count; ++i) {
    const size_t first = i * kSlicePixels;
    const size_t length = std::min(kSlicePixels, pixels.rows - first);
    slices[i] = {i > 0 && length == kSlicePixels ? slices[0].primitive : make(length), nullptr,
                 first * pixels.columns, first, length};
  }
  emit_slices(builder, "dnnl_lrn", slices, count, input.place, {}, pixels);
}

}  // namespace tenon::onednn
