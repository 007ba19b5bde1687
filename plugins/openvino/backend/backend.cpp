// The openvino backend: each region is written as ONNX, and compiled by OpenVINO.
#include <oneapi/tbb/task_arena.h>

#include <openvino/runtime/properties.hpp>
#include <sstream>

#include "device.hpp"
#include "limits.hpp"
#include "session.hpp"

namespace tenon::openvino {
namespace {

// Reading and compiling would otherwise take every core.
template <class Call>
auto within(size_t threads, const Call& call) {
  return translated([&] { return tbb::task_arena(static_cast<int>(threads)).execute(call); });
}

// Lets a compiled model be written straight into a blob.
class Appender final : public std::streambuf {
 public:
  explicit Appender(std::string& into) : into_(into), start_(into.size()), at_(start_) {}

 private:
  std::streamsize xsputn(const char* bytes, std::streamsize count) override {
    into_.replace(at_, static_cast<size_t>(count), bytes, static_cast<size_t>(count));
    at_ += static_cast<size_t>(count);
    return count;
  }
  int_type overflow(int_type character) override {
    const char byte = traits_type::to_char_type(character);
    xsputn(&byte, 1);
    return character;
  }
  pos_type seekoff(off_type offset, std::ios::seekdir from, std::ios::openmode) override {
    at_ = offset + (from == std::ios::beg ? start_ : from == std::ios::cur ? at_ : into_.size());
    return static_cast<off_type>(at_ - start_);
  }
  pos_type seekpos(pos_type position, std::ios::openmode mode) override {
    return seekoff(position, std::ios::beg, mode);
  }

  std::string& into_;
  size_t start_;
  size_t at_;
};

// OpenVINO infers types and shapes by rules of its own.
void require_same_values(const kit::OnnxModel& model, const ov::Model& converted) {
  std::map<std::string, plugin::Value> made;
  for (const plugin::Value value : model.graph.values()) {
    if (!value.is_constant()) made.emplace(kit::onnx_name(value), value);
  }
  for (const std::shared_ptr<ov::Node>& operation : converted.get_ops()) {
    for (const ov::Output<ov::Node>& output : operation->outputs()) {
      size_t names = 0;
      for (const std::string& name : output.get_names()) {
        const auto found = made.find(name);
        if (found == made.end()) continue;
        if (++names > 1) {
          throw plugin::Failure(
              plugin::decline("OpenVINO drops it, and would not write its output"));
        }
        const plugin::Value value = found->second;
        const ov::PartialShape wanted(value.shape().to_vector());
        if (output.get_element_type() == element_of(value.dtype()) &&
            (value.rank() < 0 || output.get_partial_shape().compatible(wanted))) {
          continue;
        }
        throw plugin::Failure(plugin::decline("OpenVINO would make an output " +
                                              output.get_element_type().to_string() + ' ' +
                                              output.get_partial_shape().to_string()));
      }
    }
  }
}

}  // namespace

class OpenVinoBackend final : public kit::OnnxBackend {
 public:
  explicit OpenVinoBackend(const plugin::OpenContext& context) try
      : OnnxBackend({kit::OnnxWeights::ByAddress, false}),
        device_(context.options()),
        precision_(context.options().get_string("precision").get()),
        shapes_(context.options().get_string("shapes").get()),
        tag_(device_.tag()),
        lacks_float32_(precision_ == "f32" && device_.name().rfind("NPU", 0) == 0) {
  } catch (const ov::Exception& exception) {
    throw_cause(exception);
  }

  // A property's value is judged only when a model is compiled with it.
  static plugin::Verdict is_available(const plugin::OpenContext& context) {
    OpenVinoBackend backend(context);
    if (backend.lacks_float32_) {
      return plugin::decline(R"(an NPU cannot compute in float32; set "precision" to "f16")");
    }
    Device& device = backend.device_;
    within(1, [&] { device.compile(device.read(kit::trial_onnx_model()), 1); });
    return plugin::accept();
  }

  plugin::Description describe() const override {
    plugin::Description description;
    const std::string build = ov::get_openvino_version().buildNumber;
    description.text = "OpenVINO " + build.substr(0, build.find('-')) + " on " +
                       translated([&] { return device_.description(); });
    description.fingerprint = tag_;
    description.dynamic_shapes =
        shapes_ == "auto" ? device_.name().find("NPU") == std::string::npos : shapes_ == "dynamic";
    description.check_ignores_shapes = description.dynamic_shapes;
    description.reentrant = true;
    return description;
  }

  std::vector<plugin::Pattern> patterns() const override {
    const double tolerance = precision_ == "f32" ? 0 : precision_ == "f16" ? 1e-2 : 5e-2;
    return {{"onnx", "*", {}, 0, tolerance}, {"microsoft", "com.microsoft::*", {}, 0, tolerance}};
  }

  plugin::Verdict check(const plugin::Match& match, const plugin::CompileContext&) const override {
    return check_node(match.root());
  }

  void try_model(const kit::OnnxModel& model, const kit::OnnxLoad& how) override {
    within(how.threads, [&] {
      const std::shared_ptr<ov::Model> converted = device_.read(model.bytes);
      require_same_values(model, *converted);
      const ov::SupportedOpsMap supported = device_.query(converted);
      for (const std::shared_ptr<ov::Node>& operation : converted->get_ordered_ops()) {
        if (supported.count(operation->get_friendly_name()) > 0) continue;
        throw plugin::Failure(
            plugin::decline("OpenVINO's device " + device_.name() + " does not support it"));
      }
    });
  }

  std::unique_ptr<kit::OnnxSession> load(const kit::OnnxModel& model,
                                         const kit::OnnxLoad& how) override {
    return within(how.threads, [&] {
      return std::make_unique<Session>(device_.compile(device_.read(model.bytes), how.threads));
    });
  }

  // With an empty blob, init compiles.
  plugin::Result<plugin::Compiled> compile(const plugin::CompileContext& context) {
    return within(1, [&]() -> plugin::Compiled {
      if (device_.is_list() || !device_.has_capability(ov::device::capability::EXPORT_IMPORT) ||
          (device_.is_cpu() && !survives_cpu_export(context.graph()))) {
        return {"", tag_};
      }
      ov::CompiledModel compiled =
          device_.compile(device_.read(model_of(context.graph()).bytes), 1);
      const auto save = [&](std::string& blob) {
        Appender appender(blob);
        std::ostream stream(&appender);
        compiled.export_model(stream);
      };
      return {blob_of(context.graph(), save), tag_};
    });
  }

  std::unique_ptr<kit::OnnxSession> restore(std::string_view saved,
                                            const kit::OnnxLoad& how) override {
    return within(how.threads,
                  [&] { return std::make_unique<Session>(device_.import(saved, how.threads)); });
  }

  plugin::Verdict accepts_blob(std::string_view tag) const {
    std::istringstream theirs{std::string(tag)};
    std::istringstream ours(tag_);
    for (std::string then, now; std::getline(ours, now); then.clear()) {
      std::getline(theirs, then);
      if (then != now) return plugin::decline("made with " + then.append(", not ").append(now));
    }
    return plugin::accept();
  }

 private:
  Device device_;
  std::string precision_;
  std::string shapes_;
  std::string tag_;
  bool lacks_float32_;
};

}  // namespace tenon::openvino

TENON_PLUGIN(tenon::openvino::OpenVinoBackend)
