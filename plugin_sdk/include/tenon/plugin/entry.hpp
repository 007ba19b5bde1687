// Turns a Backend class into the ABI's function table.
#pragma once

#include <memory>
#include <tenon/plugin/backend.hpp>
#include <type_traits>

namespace tenon::plugin::detail {

template <class B, class = void>
inline constexpr bool has_is_available = false;
template <class B>
inline constexpr bool has_is_available<B, std::void_t<decltype(&B::is_available)>> = true;
template <class B, class = void>
inline constexpr bool has_compile = false;
template <class B>
inline constexpr bool has_compile<B, std::void_t<decltype(&B::compile)>> = true;
template <class B, class = void>
inline constexpr bool has_accepts_blob = false;
template <class B>
inline constexpr bool has_accepts_blob<B, std::void_t<decltype(&B::accepts_blob)>> = true;
// The result's type too, since a backend that is older than the call may have a helper of this
// name.
template <class B, class = void>
inline constexpr bool has_choose = false;
template <class B>
inline constexpr bool
    has_choose<B, std::enable_if_t<std::is_same_v<decltype(std::declval<B&>().choose(
                                                      std::declval<const CompileContext&>())),
                                                  std::vector<Verdict>>>> = true;

template <class B, class = void>
inline constexpr bool has_device_memory = false;
template <class B>
inline constexpr bool has_device_memory<
    B, std::enable_if_t<std::is_same_v<decltype(std::declval<B&>().allocate(size_t{})),
                                       Result<std::unique_ptr<DeviceBuffer>>>>> = true;

template <class B>
struct Entry {
  static B* derived(TenonBackend* backend) { return reinterpret_cast<B*>(backend); }
  static Backend& base(TenonBackend* backend) { return *derived(backend); }

  static TenonCode is_available(const TenonOpenContext* context, const TenonSink* reason) {
    return guarded(reason, [&] { return B::is_available(OpenContext(context)); });
  }

  static TenonCode open(const TenonOpenContext* context, TenonBackend** backend,
                        const TenonSink* error) {
    return guarded(error, [&] {
      std::unique_ptr<B> opened;
      if constexpr (std::is_constructible_v<B, const OpenContext&>) {
        opened = std::make_unique<B>(OpenContext(context));
      } else {
        opened = std::make_unique<B>();
      }
      *backend = reinterpret_cast<TenonBackend*>(opened.release());
      return Status();
    });
  }

  static void close(TenonBackend* backend) { const std::unique_ptr<B> owned(derived(backend)); }

  static TenonCode describe(TenonBackend* backend, TenonDescription* out, const TenonSink* error) {
    return guarded(error, [&] {
      const Description description = base(backend).describe();
      write(out->text, description.text);
      write(out->fingerprint, description.fingerprint);
      if (description.dynamic_shapes) out->flags |= TENON_BACKEND_DYNAMIC_SHAPES;
      if (description.reentrant) out->flags |= TENON_BACKEND_REENTRANT;
      if (description.check_ignores_shapes) out->flags |= TENON_BACKEND_CHECK_IGNORES_SHAPES;
      if (description.strings) out->flags |= TENON_BACKEND_STRINGS;
      if (description.in_place) out->flags |= TENON_BACKEND_IN_PLACE;
      if (description.device_memory) out->flags |= TENON_BACKEND_DEVICE_MEMORY;
      if (description.only_when_named) out->flags |= TENON_BACKEND_ONLY_WHEN_NAMED;
      if (description.declines_shapes) out->flags |= TENON_BACKEND_DECLINES_SHAPES;
      if (description.wide_float16) out->flags |= TENON_BACKEND_WIDE_FLOAT16;
      out->max_delegates = description.max_delegates;
      return Status();
    });
  }

  static TenonCode patterns(TenonBackend* backend, const TenonPatternSink* sink,
                            const TenonSink* error) {
    return guarded(error, [&] {
      for (const Pattern& pattern : base(backend).patterns()) {
        std::vector<TenonDType> dtypes(pattern.dtypes.size());
        for (size_t i = 0; i < dtypes.size(); ++i) {
          dtypes[i] = static_cast<TenonDType>(pattern.dtypes[i]);
        }
        const TenonPattern raw = {
            sizeof(TenonPattern), pattern.name.c_str(), pattern.expression.c_str(), dtypes.data(),
            dtypes.size(),        pattern.priority,     pattern.tolerance};
        sink->add(sink->self, &raw);
      }
      return Status();
    });
  }

  static TenonCode check(TenonBackend* backend, const TenonCompileContext* context,
                         const TenonSink* reason) {
    return guarded(reason, [&] {
      return base(backend).check(Match(context->graph, 0), CompileContext(context));
    });
  }

  static TenonCode init(TenonBackend* backend, const TenonInitContext* context,
                        TenonDelegate** delegate, size_t* kept_bytes, const TenonSink* error) {
    return guarded(error, [&] {
      std::unique_ptr<Delegate> made = base(backend).init(BackendInitContext(context)).get();
      if (!made) return fail("init returned no delegate");
      *kept_bytes = made->kept_bytes();
      *delegate = reinterpret_cast<TenonDelegate*>(made.release());
      return Status();
    });
  }

  static void destroy(TenonBackend* /*backend*/, TenonDelegate* delegate) {
    const std::unique_ptr<Delegate> owned(reinterpret_cast<Delegate*>(delegate));
  }

  static TenonCode execute(TenonBackend* /*backend*/, TenonDelegate* delegate,
                           const TenonExecuteContext* context, const TenonSink* error) {
    return guarded(error, [&] {
      return reinterpret_cast<Delegate*>(delegate)->execute(ExecuteContext(context));
    });
  }

  static TenonCode compile(TenonBackend* backend, const TenonCompileContext* context,
                           const TenonSink* blob, const TenonSink* tag, const TenonSink* error) {
    return guarded(error, [&] {
      const Compiled compiled = derived(backend)->compile(CompileContext(context)).get();
      write(blob, compiled.blob);
      write(tag, compiled.tag);
      return Status();
    });
  }

  static TenonCode accepts_blob(TenonBackend* backend, const char* tag, const TenonSink* reason) {
    return guarded(reason, [&] { return derived(backend)->accepts_blob(tag); });
  }

  static TenonCode choose(TenonBackend* backend, const TenonCompileContext* context,
                          const TenonDeclineSink* declined, const TenonSink* error) {
    return guarded(error, [&] {
      const std::vector<Verdict> verdicts = derived(backend)->choose(CompileContext(context));
      if (verdicts.size() != context->graph->match_count) {
        return fail("choose must give one verdict for each match");
      }
      for (size_t i = 0; i < verdicts.size(); ++i) {
        if (!verdicts[i]) declined->decline(declined->self, i, verdicts[i].message().c_str());
      }
      return Status();
    });
  }

  static TenonCode allocate(TenonBackend* backend, size_t size, TenonBuffer** buffer,
                            const TenonSink* error) {
    return guarded(error, [&] {
      std::unique_ptr<DeviceBuffer> made = derived(backend)->allocate(size).get();
      if (!made) return fail("allocate returned no buffer");
      *buffer = reinterpret_cast<TenonBuffer*>(made.release());
      return Status();
    });
  }

  static void free(TenonBackend* /*backend*/, TenonBuffer* buffer) {
    const std::unique_ptr<DeviceBuffer> owned(reinterpret_cast<DeviceBuffer*>(buffer));
  }

  static TenonCode copy(TenonBackend* backend, const TenonCopy* copy, const TenonSink* error) {
    return guarded(error, [&] { return derived(backend)->copy(DeviceCopy(copy)); });
  }

  static constexpr TenonPluginApi table() {
    TenonPluginApi api = {};
    api.struct_size = sizeof(api);
    if constexpr (has_is_available<B>) api.is_available = is_available;
    api.open = open;
    api.close = close;
    api.describe = describe;
    api.patterns = patterns;
    api.check = check;
    api.init = init;
    api.destroy = destroy;
    api.execute = execute;
    if constexpr (has_compile<B>) api.compile = compile;
    if constexpr (has_accepts_blob<B>) api.accepts_blob = accepts_blob;
    if constexpr (has_choose<B>) api.choose = choose;
    if constexpr (has_device_memory<B>) {
      api.allocate = allocate;
      api.free = free;
      api.copy = copy;
    }
    return api;
  }
};

}  // namespace tenon::plugin::detail

/// Defines tenon_plugin_entry for a class derived from Backend. Once in a library, at file scope.
#define TENON_PLUGIN(BackendType)                                                               \
  extern "C" const TenonPluginApi* tenon_plugin_entry(const TenonHostApi* /*host*/) {           \
    static constexpr TenonPluginApi api = ::tenon::plugin::detail::Entry<BackendType>::table(); \
    return &api;                                                                                \
  }
