// The only file that sees oneDNN, and so the only one that knows versions 2 and 3 apart.
#include "steps/primitives.hpp"

#include <omp.h>

#include <atomic>
#include <cmath>
#include <map>
#include <mutex>
#include <oneapi/dnnl/dnnl.hpp>

#include "steps/elementwise.hpp"

namespace tenon::onednn {
namespace {

using Layout = dnnl::memory::desc;
using Tag = dnnl::memory::format_tag;
constexpr auto kFloat = dnnl::memory::data_type::f32;
constexpr auto kInference = dnnl::prop_kind::forward_inference;

const dnnl::engine& cpu_engine() {
  // Never destroyed: a delegate may outlive this library's static objects.
  static const auto* const engine = new dnnl::engine(dnnl::engine::kind::cpu, 0);
  return *engine;
}

#if DNNL_VERSION_MAJOR >= 3
using Pooling = dnnl::pooling_forward;

template <class Kind, class... Arguments>
dnnl::primitive_desc describe(const dnnl::primitive_attr& attributes,
                              const Arguments&... arguments) {
  return typename Kind::primitive_desc(cpu_engine(), arguments..., attributes);
}

void append_function(dnnl::post_ops& list, dnnl::algorithm function, float alpha, float beta) {
  list.append_eltwise(function, alpha, beta);
}

std::vector<Dims> blocking_of(const Layout& layout) {
  return {layout.get_padded_dims(), layout.get_strides(), layout.get_inner_blks(),
          layout.get_inner_idxs()};
}
#else
using Pooling = dnnl::pooling_v2_forward;

template <class Kind, class... Arguments>
dnnl::primitive_desc describe(const dnnl::primitive_attr& attributes,
                              const Arguments&... arguments) {
  return typename Kind::primitive_desc(typename Kind::desc(arguments...), attributes, cpu_engine());
}

void append_function(dnnl::post_ops& list, dnnl::algorithm function, float alpha, float beta) {
  list.append_eltwise(1, function, alpha, beta);
}

std::vector<Dims> blocking_of(const Layout& layout) {
  const dnnl_blocking_desc_t& blocks = layout.data.format_desc.blocking;
  const auto list = [](const dnnl_dim_t* first, int count) { return Dims(first, first + count); };
  return {list(layout.data.padded_dims, layout.data.ndims), list(blocks.strides, layout.data.ndims),
          list(blocks.inner_blks, blocks.inner_nblks), list(blocks.inner_idxs, blocks.inner_nblks)};
}
#endif

/// oneDNN takes its thread count from the calling thread's OpenMP setting.
class ThreadCount {
 public:
  explicit ThreadCount(size_t count) { omp_set_num_threads(static_cast<int>(count)); }
  ThreadCount(const ThreadCount&) = delete;
  ThreadCount& operator=(const ThreadCount&) = delete;
  ~ThreadCount() { omp_set_num_threads(before_); }

 private:
  int before_ = omp_get_max_threads();
};

using Describe = std::function<dnnl::primitive_desc()>;

/// A primitive keeps the thread count that it was made with, so there is one for each count.
class Primitive {
 public:
  struct Argument {
    int role;
    Place place;
  };

  Primitive(Describe describe, std::vector<Argument> arguments)
      : describe_(std::move(describe)), arguments_(std::move(arguments)) {}

  struct Made {
    dnnl::primitive primitive;
    std::vector<Layout> layouts;
    Layout scratchpad;
  };

  const Made& made_for(size_t threads) {
    const std::lock_guard<std::mutex> lock(mutex_);
    const auto known = made_.find(threads);
    if (known != made_.end()) return known->second;
    const ThreadCount count(threads);
    const dnnl::primitive_desc description = describe_();
    Made made = {dnnl::primitive(description), {}, description.scratchpad_desc()};
    for (const Argument& argument : arguments_) {
      made.layouts.push_back(description.query_md(dnnl::query::exec_arg_md, argument.role));
    }
    return made_.emplace(threads, std::move(made)).first->second;
  }

  void execute(const Run& run) {
    const Made& made = made_for(run.team.size());
    std::unordered_map<int, dnnl::memory> memories;
    for (size_t i = 0; i < arguments_.size(); ++i) {
      memories.emplace(arguments_[i].role,
                       dnnl::memory(made.layouts[i], cpu_engine(), run.at(arguments_[i].place)));
    }
    if (const size_t bytes = made.scratchpad.get_size(); bytes > 0) {
      memories.emplace(DNNL_ARG_SCRATCHPAD,
                       dnnl::memory(made.scratchpad, cpu_engine(), run.context.scratch(bytes)));
    }
    const ThreadCount count(run.team.size());
    dnnl::stream stream(cpu_engine());
    made.primitive.execute(stream, memories);
    stream.wait();
  }

 private:
  Describe describe_;
  std::vector<Argument> arguments_;
  std::mutex mutex_;
  std::map<size_t, Made> made_;
};

/// Its code is generated when it is first asked for.
std::shared_ptr<Primitive> primitive_of(Describe describe, Place input, Place weights, Place bias,
                                        Place output) {
  std::vector<Primitive::Argument> arguments = {{DNNL_ARG_SRC, input}, {DNNL_ARG_DST, output}};
  if (weights.buffer >= 0) arguments.push_back({DNNL_ARG_WEIGHTS, weights});
  if (bias.buffer >= 0) arguments.push_back({DNNL_ARG_BIAS, bias});
  return std::make_shared<Primitive>(std::move(describe), std::move(arguments));
}

void prepare(Builder& builder, Primitive& primitive) {
  // oneDNN maps 256 KiB for the generated code, and its descriptors take the rest.
  constexpr size_t kPrimitiveBytes = size_t{300} << 10U;
  primitive.made_for(builder.team().size());
  builder.keep(kPrimitiveBytes);
}

void emit_primitive(Builder& builder, const char* kind, Describe describe, Place input,
                    Place weights, Place output) {
  const auto primitive = primitive_of(std::move(describe), input, weights, {}, output);
  prepare(builder, *primitive);
  builder.emit(kind, {input, weights, output}, 0,
               [primitive](const Run& run) { primitive->execute(run); });
}

bool all_finite(const Kernels& kernels, const Team& team, const float* values, size_t count) {
  std::atomic<bool> finite = true;
  const size_t parts = divide_up(count, size_t{1} << 15U);
  team.run(parts, [&](size_t part, size_t /*worker*/) {
    const Range range(count, parts, part);
    if (!std::isfinite(kernels.sum(values + range.begin, range.size()))) finite = false;
  });
  return finite;
}

dnnl::primitive_attr attributes_for(const Builder& builder) {
  dnnl::primitive_attr attributes;
  // With oneDNN's own scratchpad, a primitive could not run on two threads at once.
  attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);
  attributes.set_fpmath_mode(builder.allows_bfloat16() ? dnnl::fpmath_mode::bf16
                                                       : dnnl::fpmath_mode::strict);
  return attributes;
}

Layout image_layout(const View& pixels) {
  constexpr Tag kChannelsLast[] = {Tag::nwc, Tag::nhwc, Tag::ndhwc};
  const Dims dims = permute(pixels.dims, inverse_order(order_with_last(pixels.rank(), 1)));
  return {dims, kFloat, kChannelsLast[pixels.rank() - 3]};
}

/// oneDNN counts the gaps between taps.
Dims gaps_of(const Window& window) {
  Dims gaps = window.dilations;
  for (int64_t& gap : gaps) --gap;
  return gaps;
}

std::optional<dnnl::algorithm> algorithm_of(const Activation& activation) {
  switch (activation.function) {
    case Function::Gelu:
      return dnnl::algorithm::eltwise_gelu_erf;
    case Function::Swish:
      return dnnl::algorithm::eltwise_swish;
    case Function::Clamp:
      return dnnl::algorithm::eltwise_clip;
    default:
      return std::nullopt;
  }
}

/// ONNX's weights, seen as oneDNN's [groups, features, channels, ...].
View grouped_weights(const Convolution& convolution) {
  Dims dims = dims_of(convolution.weights);
  dims[0] /= convolution.groups;
  if (convolution.groups > 1) dims.insert(dims.begin(), convolution.groups);
  Dims order = plain_order(dims.size());
  const size_t first = convolution.groups > 1 ? 1 : 0;
  if (convolution.transposed) std::swap(order[first], order[first + 1]);
  return View::row_major({}, dims).permuted(order);
}

const float* reordered_weights(Builder& builder, Value weights, const Layout& from,
                               const Layout& to) {
  std::string layout = "onednn";
  for (const Layout* side : {&from, &to}) {
    for (const Dims& list : blocking_of(*side)) {
      layout += " ";
      for (const int64_t item : list) layout += std::to_string(item) + ",";
    }
  }
  const size_t floats = divide_up(to.get_size(), sizeof(float));
  return builder.stored(layout, {weights}, floats, [&](float* packed) {
    dnnl::memory source(from, cpu_engine(), const_cast<void*>(weights.data()));
    dnnl::memory target(to, cpu_engine(), packed);
    dnnl::stream stream(cpu_engine());
    dnnl::reorder(source, target).execute(stream, source, target);
    stream.wait();
  });
}

/// A function from a layout of the weights to the convolution with this activation fused.
auto convolution_describer(const Builder& builder, const Convolution& convolution,
                           const Activation& activation) {
  dnnl::post_ops fused;
  if (convolution.epilogue.addend.place.buffer >= 0) fused.append_sum();
  if (const auto function = algorithm_of(activation)) {
    append_function(fused, *function, activation.alpha, activation.beta);
  }
  dnnl::primitive_attr attributes = attributes_for(builder);
  attributes.set_post_ops(fused);
  const Layout bias = convolution.epilogue.bias == nullptr
                          ? Layout()
                          : Layout({convolution.output.dims.back()}, kFloat, Tag::a);
  return [attributes, bias, window = convolution.window, transposed = convolution.transposed,
          from = image_layout(convolution.input),
          to = image_layout(convolution.output)](const Layout& weights) {
    if (transposed) {
      return describe<dnnl::deconvolution_forward>(
          attributes, kInference, dnnl::algorithm::deconvolution_direct, from, weights, bias, to,
          window.strides, gaps_of(window), window.before, window.after);
    }
    return describe<dnnl::convolution_forward>(
        attributes, kInference, dnnl::algorithm::convolution_direct, from, weights, bias, to,
        window.strides, gaps_of(window), window.before, window.after);
  };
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
  if (dnnl::version()->cpu_runtime != DNNL_RUNTIME_OMP) {
    return "oneDNN " + onednn_version() + " was not built for OpenMP";
  }
  return {};
}

bool is_post_op(const Activation& activation) {
  return activation.function == Function::Identity || algorithm_of(activation).has_value();
}

void emit_convolution(Builder& builder, const Convolution& convolution) {
  const Epilogue& epilogue = convolution.epilogue;
  const View& input = convolution.input;
  const View& output = convolution.output;
  const bool adds = epilogue.addend.place.buffer >= 0;
  if (adds) {
    // oneDNN adds to what the output holds.
    const Matrix& addend = epilogue.addend;
    const Dims dims = {static_cast<int64_t>(addend.rows), static_cast<int64_t>(addend.columns)};
    emit_copy(builder, {addend.place, dims, {static_cast<int64_t>(addend.stride), 1}},
              View::row_major(output.place, dims));
  }

  const ThreadCount count(builder.team().size());
  const View given = grouped_weights(convolution);
  const auto describe_fused = convolution_describer(builder, convolution, epilogue.activation);
  const Layout chosen = describe_fused({given.dims, kFloat, Tag::any}).weights_desc(0);
  const float* weights =
      reordered_weights(builder, convolution.weights, {given.dims, kFloat, given.strides}, chosen);
  const auto primitive_from = [&](const auto& describer) {
    return primitive_of(
        [describer, chosen] { return describer(chosen); }, input.place,
        builder.constant(weights, {}).place,
        epilogue.bias == nullptr ? Place() : builder.constant(epilogue.bias, {}).place,
        output.place);
  };
  const auto fused = primitive_from(describe_fused);
  const auto bare = primitive_from(convolution_describer(builder, convolution, {}));
  prepare(builder, *fused);

  // oneDNN's clamp turns NaN into a number, so it is fused only while no NaN can reach it.
  const bool clamps = epilogue.activation.function == Function::Clamp;
  const auto finite = [&](const float* values, size_t size) {
    return values == nullptr || all_finite(builder.kernels(), builder.team(), values, size);
  };
  const bool finite_constants = clamps && finite(weights, chosen.get_size() / sizeof(float)) &&
                                finite(epilogue.bias, static_cast<size_t>(output.dims.back()));
  builder.emit("dnnl_convolution", {input.place, output.place}, 0, [=](const Run& run) {
    float* result = run.at(output.place);
    if (!clamps ||
        (finite_constants && all_finite(run.kernels, run.team, run.at(input.place), input.size()) &&
         (!adds || all_finite(run.kernels, run.team, result, output.size())))) {
      return fused->execute(run);
    }
    bare->execute(run);
    run.kernels.activate(epilogue.activation, result, result, output.size());
  });
}

void emit_pool(Builder& builder, Pool pool, const View& input, const Window& window,
               const View& output) {
  constexpr dnnl::algorithm kAlgorithms[] = {dnnl::algorithm::pooling_max,
                                             dnnl::algorithm::pooling_avg_exclude_padding,
                                             dnnl::algorithm::pooling_avg_include_padding};
  const auto description = [=, attributes = attributes_for(builder)] {
    return describe<Pooling>(attributes, kInference, kAlgorithms[static_cast<size_t>(pool)],
                             image_layout(input), image_layout(output), window.strides,
                             window.kernel, gaps_of(window), window.before, window.after);
  };
  emit_primitive(builder, "dnnl_pooling", description, input.place, {}, output.place);
}

void emit_matmul(Builder& builder, const View& left, const View& right, const View& output) {
  const auto description = [=, attributes = attributes_for(builder)] {
    const auto layout = [](const View& view) { return Layout(view.dims, kFloat, view.strides); };
    return describe<dnnl::matmul>(attributes, layout(left), layout(right), layout(output));
  };
  emit_primitive(builder, "dnnl_matmul", description, left.place, right.place, output.place);
}

void emit_local_response_norm(Builder& builder, const View& input, int64_t size, float alpha,
                              float beta, float bias, const View& output) {
  const auto description = [=, attributes = attributes_for(builder)] {
    return describe<dnnl::lrn_forward>(attributes, kInference, dnnl::algorithm::lrn_across_channels,
#if DNNL_VERSION_MAJOR >= 3
                                       image_layout(input),
#endif
                                       image_layout(input), size, alpha, beta, bias);
  };
  emit_primitive(builder, "dnnl_lrn", description, input.place, {}, output.place);
}

}  // namespace tenon::onednn
