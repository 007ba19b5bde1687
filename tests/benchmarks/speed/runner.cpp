// Tenon's public API as C functions, so that engines.py times it in the same harness as its peers.
#include <memory>
#include <optional>
#include <tenon/tenon.hpp>

struct Session {
  std::optional<tenon::Module> module;
  tenon::NamedTensors inputs;
  std::vector<tenon::Tensor> outputs;
  std::string error;

  /// Null on success.
  template <class T>
  const char* failure(const tenon::Result<T>& result) {
    if (result) return nullptr;
    error = result.error().message;
    return error.c_str();
  }
};

extern "C" {

Session* session_create() { return std::make_unique<Session>().release(); }

const char* session_load(Session* session, const char* file, const char* backend, int threads) {
  const auto host = tenon::Host::open({.use = {backend}, .threads = threads});
  if (!host) return session->failure(host);
  const auto module = tenon::Module::load(host.get(), file);
  if (module) session->module = module.get();
  return session->failure(module);
}

const char* session_set_input(Session* session, const char* name, int dtype, const int64_t* dims,
                              size_t rank, const void* data) {
  const auto view =
      tenon::Tensor::view(static_cast<tenon::DType>(dtype), {dims, dims + rank}, data);
  if (view) session->inputs.insert_or_assign(name, view.get());
  return session->failure(view);
}

/// The last run's outputs may be this one's inputs, and are released after it.
const char* session_run(Session* session, size_t* output_count) {
  auto outputs = session->module->run(session->inputs);
  if (!outputs) return session->failure(outputs);
  session->outputs = std::move(outputs).get();
  *output_count = session->outputs.size();
  return nullptr;
}

const void* session_output(const Session* session, size_t index, const int64_t** dims, size_t* rank,
                           int* dtype) {
  const tenon::Tensor& output = session->outputs[index];
  *dtype = static_cast<int>(output.dtype());
  *dims = output.shape().data();
  *rank = output.shape().size();
  return output.data();
}

}  // extern "C"
