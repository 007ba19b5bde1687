// tenon._core: the C++ API with plain lists, tuples and dicts. The package's classes wrap it.
#include <tenon/tenon.hpp>

#include "arrays.hpp"
#include "monitoring.hpp"
#include "run_control.hpp"

namespace tenon::python {
namespace {

template <class Range, class Convert>
nb::list list_of(const Range& items, const Convert& convert) {
  nb::list list;
  for (const auto& item : items) list.append(convert(item));
  return list;
}

template <class Text = std::string>
std::vector<Text> texts_of(nb::handle items) {
  std::vector<Text> texts;
  for (const nb::handle item : items) texts.emplace_back(from_str(item));
  return texts;
}

std::filesystem::path path_of(nb::handle path) { return from_str(path); }

nb::object from_option(const OptionValue& value) {
  if (const auto* flag = std::get_if<bool>(&value)) return nb::bool_(*flag);
  if (const auto* whole = std::get_if<int64_t>(&value)) return nb::int_(*whole);
  if (const auto* real = std::get_if<double>(&value)) return nb::float_(*real);
  return to_str(std::get<std::string>(value));
}

OptionValue to_option(nb::handle value) {
  if (nb::isinstance<nb::bool_>(value)) return nb::cast<bool>(value);
  if (nb::isinstance<nb::int_>(value)) return nb::cast<int64_t>(value);
  if (nb::isinstance<nb::float_>(value)) return nb::cast<double>(value);
  return from_str(value);
}

// From (backend, key, value) triples.
LoadBackendOptionsMap to_options(nb::handle triples) {
  LoadBackendOptionsMap options;
  for (const nb::handle row : triples) {
    options.set(from_str(row[0]), from_str(row[1]), to_option(row[2]));
  }
  return options;
}

nb::tuple describe_option(const OptionSpec& spec) {
  const auto optional = [](const std::optional<OptionValue>& value) {
    return value ? from_option(*value) : nb::none();
  };
  return nb::make_tuple(to_str(spec.key), static_cast<int>(spec.type), static_cast<int>(spec.stage),
                        optional(spec.default_value), optional(spec.min), optional(spec.max),
                        list_of(spec.choices, from_option), to_str(spec.description));
}

nb::tuple describe_backend(const BackendInfo& info) {
  return nb::make_tuple(to_str(info.id), to_str(info.version), to_str(info.manifest.native()),
                        info.priority, to_str(status_name(info.status)), to_str(info.reason),
                        to_str(info.description), to_str(info.device),
                        list_of(info.options, describe_option), list_of(info.notes, to_str));
}

nb::tuple describe_tensor(const TensorInfo& info) {
  const auto dimension = [](const Dimension& axis) -> nb::object {
    if (axis.size >= 0) return nb::int_(axis.size);
    return axis.name.empty() ? nb::none() : nb::object(to_str(axis.name));
  };
  return nb::make_tuple(to_str(info.name), to_str(dtype_name(info.dtype)),
                        info.shape ? nb::object(list_of(*info.shape, dimension)) : nb::none());
}

nb::tuple describe_method(const MethodMeta& meta) {
  return nb::make_tuple(to_str(meta.name()), list_of(meta.inputs(), describe_tensor),
                        list_of(meta.outputs(), describe_tensor), list_of(meta.backends(), to_str));
}

// What ONNX's API tells beyond a MethodMeta's inputs and outputs.
nb::dict describe_model(const MethodMeta& meta) {
  const ModelMetadata& model = meta.metadata();
  nb::dict custom;
  for (const auto& [key, value] : model.custom) custom[to_str(key)] = to_str(value);
  nb::dict denotations;
  for (const auto& [input, axes] : model.denotations) {
    denotations[to_str(input)] = list_of(axes, to_str);
  }
  nb::dict contents;
  for (const std::vector<TensorInfo>* values : {&meta.inputs(), &meta.outputs()}) {
    for (const TensorInfo& value : *values) {
      const ContentType content = meta.content_of(value.name);
      const nb::object key = content.key == DType::Undefined
                                 ? nb::none()
                                 : nb::object(to_str(dtype_name(content.key)));
      contents[to_str(value.name)] =
          nb::make_tuple(to_str(dtype_name(content.element)), key, content.optional);
    }
  }
  nb::dict details;
  details["metadata"] =
      nb::make_tuple(to_str(model.producer_name), to_str(model.graph_name), to_str(model.domain),
                     to_str(model.description), to_str(model.graph_description),
                     model.version.value_or(INT64_MAX), custom);
  details["denotations"] = denotations;
  details["contents"] = contents;
  details["initializers"] = list_of(meta.initializers(), describe_tensor);
  return details;
}

// The input has a position or a name. The run itself refuses one that the method lacks.
Tensor input_tensor(BorrowedArrays& arrays, nb::handle value, const MethodMeta& meta, size_t index,
                    const std::string* name) {
  if (std::optional<Tensor> tensor = arrays.view(value)) return std::move(*tensor);
  const TensorInfo* declared = nullptr;
  if (name == nullptr) {
    if (index < meta.inputs().size()) declared = &meta.inputs()[index];
  } else {
    for (const std::vector<TensorInfo>* list : {&meta.inputs(), &meta.initializers()}) {
      const auto found = std::ranges::find(*list, *name, &TensorInfo::name);
      if (found != list->end()) declared = &*found;
    }
  }
  if (declared == nullptr) {
    return arrays.convert(value, name != nullptr ? *name : std::to_string(index), {}, {});
  }
  return arrays.convert(value, declared->name, declared->dtype, meta.content_of(declared->name));
}

// `inputs` is a dict or a list, and `out` is None or a list; only a list goes with `out`. `wanted`
// is None, or the positions of the outputs to compute and return.
template <class Runner>
nb::list run(const Runner& runner, nb::handle inputs, nb::handle out, nb::handle wanted,
             nb::handle limits) {
  RunControl control(limits);
  std::vector<size_t> positions;
  if (!wanted.is_none()) {
    for (const nb::handle position : wanted) positions.push_back(nb::cast<size_t>(position));
    control.compute_only(positions, runner.meta().outputs().size());
  }
  BorrowedArrays arrays;
  std::vector<Tensor> outputs;
  if (nb::isinstance<nb::dict>(inputs)) {
    NamedTensors named;
    for (const auto [key, value] : nb::borrow<nb::dict>(inputs)) {
      const std::string name = from_str(key);
      named.emplace(name, input_tensor(arrays, value, runner.meta(), 0, &name));
    }
    outputs = control.run([&](const RunOptions& options) { return runner.run(named, options); });
  } else {
    std::vector<Tensor> ordered;
    for (const nb::handle value : inputs) {
      ordered.push_back(input_tensor(arrays, value, runner.meta(), ordered.size(), nullptr));
    }
    if (out.is_none()) {
      outputs =
          control.run([&](const RunOptions& options) { return runner.run(ordered, options); });
    } else {
      for (const nb::handle buffer : out) {
        outputs.push_back(buffer.is_none() ? Tensor() : arrays.output(buffer, outputs.size()));
      }
      control.run([&](const RunOptions& options) { return runner.run(ordered, outputs, options); });
    }
  }
  const auto is_given = [&](size_t i) { return !out.is_none() && !out[i].is_none(); };
  nb::list results;
  for (const size_t i : positions) {
    results.append(is_given(i) ? nb::object(out[i]) : to_python(outputs.at(i)));
  }
  for (size_t i = 0; wanted.is_none() && i < outputs.size(); ++i) {
    results.append(is_given(i) ? nb::object(out[i]) : to_python(std::move(outputs[i])));
  }
  return results;
}

// For a call that returns no Result.
template <class Call>
auto plain_without_gil(const Call& call) {
  return without_gil([&]() -> Result<decltype(call())> { return call(); });
}

template <class Runner>
nb::class_<Runner> bind_runner(nb::module_& module, const char* name) {
  nb::class_<Runner> type(module, name);
  type.def("meta", [](const Runner& self) { return describe_method(self.meta()); });
  type.def("run", run<Runner>, nb::arg().none(), nb::arg().none(), nb::arg().none(),
           nb::arg().none());
  type.def("details", [](const Runner& self) { return describe_model(self.meta()); });
  type.def("session", [](const Runner& self, const nb::dict& carry, nb::handle last, size_t history,
                         const nb::dict& sizes) {
    SessionSettings settings{{}, texts_of(last), history};
    for (const auto [output, input] : carry) settings.carry[from_str(output)] = from_str(input);
    for (const auto [axis, size] : sizes) settings.sizes[from_str(axis)] = nb::cast<int64_t>(size);
    return without_gil([&] { return self.session(settings); });
  });
  type.def("set_option", [](const Runner& self, nb::handle id, nb::handle key, nb::handle value) {
    without_gil([&self, id = from_str(id), key = from_str(key), value = to_option(value)] {
      return self.set_option(id, key, value);
    });
  });
  type.def("get_option", [](const Runner& self, nb::handle id, nb::handle key) {
    return from_option(without_gil(
        [&self, id = from_str(id), key = from_str(key)] { return self.get_option(id, key); }));
  });
  type.def("backend_states", [](const Runner& self) {
    return describe_states(plain_without_gil([&] { return self.backend_states(); }));
  });
  type.def("counters", [](const Runner& self) { return describe_counters(self.counters()); });
  return type;
}

Host open_host(const nb::dict& given) {
  HostOptions options;
  options.config_file = path_of(given["config_file"]);
  options.plugin_dirs = texts_of<std::filesystem::path>(given["plugin_dirs"]);
  options.extra_plugin_dirs = texts_of<std::filesystem::path>(given["extra_plugin_dirs"]);
  options.use = texts_of(given["use"]);
  options.prefer = texts_of(given["prefer"]);
  if (!given["fallback"].is_none()) options.fallback = nb::cast<bool>(given["fallback"]);
  options.set = texts_of(given["set"]);
  options.threads = nb::cast<int>(given["threads"]);
  options.log = queued_log(static_cast<LogLevel>(nb::cast<int>(given["least_level"])));
  return without_gil([&] { return Host::open(options); });
}

void bind_host(nb::module_& module) {
  nb::class_<Host> host(module, "Host");
  module.def("open_host", open_host);
  host.def("backends", [](const Host& self) {
    return list_of(plain_without_gil([&] { return self.backends(); }), describe_backend);
  });
  host.def("is_available", [](const Host& self, nb::handle id) {
    return plain_without_gil([&self, id = from_str(id)] { return self.is_available(id); });
  });
  host.def("available_backends", [](const Host& self) {
    return list_of(plain_without_gil([&] { return self.available_backends(); }), to_str);
  });
  host.def("rescan", [](const Host& self) { without_gil([&] { return self.rescan(); }); });
  host.def("threads", &Host::threads);
  host.def("start_trace", &Host::start_trace);
  host.def("stop_trace", [](const Host& self) {
    return to_str(plain_without_gil([&] { return self.stop_trace(); }));
  });
  host.def("select", [](const Host& self, nb::handle files) {
    const Selection choice = plain_without_gil(
        [&self, paths = texts_of<std::filesystem::path>(files)] { return select(self, paths); });
    return nb::make_tuple(
        choice.selected ? nb::object(to_str(choice.selected->native())) : nb::none(),
        list_of(choice.passed_over, [](const Selection::PassedOver& passed) {
          return nb::make_tuple(to_str(passed.file.native()), to_str(passed.reason));
        }));
  });
}

void bind_program(nb::module_& module) {
  nb::class_<Program> program(module, "Program");
  module.def("load_program", [](nb::handle file) {
    return without_gil([path = path_of(file)] { return Program::load(path); });
  });
  module.def("program_from_bytes", [](const nb::bytes& bytes) {
    const auto span = std::as_bytes(std::span(bytes.c_str(), bytes.size()));
    return without_gil([&] { return Program::from_bytes(span); });
  });
  program.def("name", [](const Program& self) { return to_str(self.name()); });
  program.def("method_names",
              [](const Program& self) { return list_of(self.method_names(), to_str); });
  program.def("method_meta", [](const Program& self, nb::handle method) {
    return describe_method(
        without_gil([&self, name = from_str(method)] { return self.method_meta(name); }));
  });
  program.def("load_method", [](const Program& self, const Host& host, nb::handle method,
                                nb::handle options, nb::handle name, bool replan) {
    const LoadSettings settings{from_str(name), replan};
    return without_gil([&, method = from_str(method), options = to_options(options)] {
      return self.load_method(host, method, options, settings);
    });
  });
  program.def("load_module", [](const Program& self, const Host& host, nb::handle options,
                                nb::handle name, bool replan, bool canary) {
    const LoadSettings settings{from_str(name), replan, canary};
    return without_gil(
        [&, options = to_options(options)] { return Module::load(host, self, options, settings); });
  });
}

void bind_method(nb::module_& module) {
  nb::class_<Method> method = bind_runner<Method>(module, "Method");
  method.def("prepare", [](const Method& self, nb::handle given) {
    std::vector<Shape> shapes;
    for (const nb::handle sizes : given) {
      Shape& shape = shapes.emplace_back();
      for (const nb::handle size : sizes) shape.push_back(nb::cast<int64_t>(size));
    }
    without_gil([&] { return self.prepare(shapes); });
  });
}

void bind_module(nb::module_& module) {
  nb::class_<Module> type = bind_runner<Module>(module, "Module");
  type.def("method", [](const Module& self, nb::handle name) {
    return without_gil([&self, name = from_str(name)] { return self.method(name); });
  });
  type.def("load_method", [](const Module& self, nb::handle name, nb::handle options) {
    without_gil([&self, name = from_str(name), options = to_options(options)] {
      return self.load_method(name, options);
    });
  });
  type.def("program", &Module::current_program);
  type.def("reload", [](const Module& self, nb::handle file) {
    return describe_reload(
        without_gil([&self, path = path_of(file)] { return self.reload({path}); }));
  });
}

// `inputs` is a dict or a list.
nb::list run_session(const Session& session, nb::handle inputs, nb::handle limits) {
  RunControl control(limits);
  BorrowedArrays arrays;
  NamedTensors named;
  std::vector<Tensor> ordered;
  const bool by_name = nb::isinstance<nb::dict>(inputs);
  for (const nb::handle item : inputs) {
    if (by_name) {
      const std::string name = from_str(item);
      named.emplace(name, input_tensor(arrays, inputs[item], session.method_meta(), 0, &name));
    } else {
      ordered.push_back(input_tensor(arrays, item, session.meta(), ordered.size(), nullptr));
    }
  }
  return list_of(control.run([&](const RunOptions& options) {
    return by_name ? session.run(named, options) : session.run(ordered, options);
  }),
                 to_python);
}

void bind_session(nb::module_& module) {
  nb::class_<Session> type(module, "Session");
  type.def("meta", [](const Session& self) { return describe_method(self.meta()); });
  type.def("run", run_session, nb::arg(), nb::arg().none());
  type.def("state", [](const Session& self) {
    nb::dict state;
    for (const auto& [name, value] : without_gil([&] { return self.state(); })) {
      state[to_str(name)] = to_python(value);
    }
    return state;
  });
  type.def("length",
           [](const Session& self) { return plain_without_gil([&] { return self.length(); }); });
  type.def("caches", [](const Session& self) { return list_of(self.caches(), to_str); });
  type.def("reset", [](const Session& self) {
    without_gil([&] {
      self.reset();
      return Status();
    });
  });
  type.def("rewind", [](const Session& self, size_t runs) {
    without_gil([&] { return self.rewind(runs); });
  });
  type.def("truncate", [](const Session& self, int64_t length) {
    without_gil([&] { return self.truncate(length); });
  });
  type.def("clone", [](const Session& self) { return without_gil([&] { return self.clone(); }); });
}

}  // namespace
}  // namespace tenon::python

NB_MODULE(_core, module) {
  using namespace tenon::python;
  // A module that a daemon thread or a traceback still holds at exit is no leak.
  nb::set_leak_warnings(false);
  module.def("version", [] { return to_str(tenon::version()); });
  nb::class_<std::stop_source>(module, "Stop")
      .def(nb::init<>())
      .def("request", [](std::stop_source& self) { self.request_stop(); });
  bind_host(module);
  bind_program(module);
  bind_session(module);
  bind_method(module);
  bind_module(module);
}
