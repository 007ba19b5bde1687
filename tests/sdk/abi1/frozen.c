/* Multiplies by a constant scalar, by way of every call of ABI 1 and the host's services. */
#include <stdlib.h>
#include <string.h>
#include <tenon/plugin_abi.h>

struct TenonBackend {
  const TenonLogger* logger;
};

struct TenonDelegate {
  const float* factor;
};

typedef struct Job {
  const float* in;
  float* out;
  float factor;
} Job;

static const TenonValue* factor_of(const TenonGraph* graph) {
  const TenonMatch* match = graph->matches;
  for (size_t i = 0; i < match->capture_count; ++i) {
    const TenonCapture* capture = TENON_AT(TenonCapture, match->captures, match->capture_stride, i);
    if (strcmp(capture->name, "k") == 0) {
      return TENON_AT(TenonValue, graph->values, graph->value_stride, capture->value);
    }
  }
  return NULL;
}

static TenonCode is_available(const TenonOpenContext* context, const TenonSink* reason) {
  return strcmp(context->backend_id, "frozen") == 0
             ? TENON_OK
             : tenon_fail(reason, TENON_UNSUPPORTED, "wrong id");
}

static TenonCode open_backend(const TenonOpenContext* context, TenonBackend** backend,
                              const TenonSink* error) {
  *backend = malloc(sizeof(TenonBackend));
  if (*backend == NULL) return tenon_fail(error, TENON_OUT_OF_MEMORY, "no memory");
  (*backend)->logger = context->logger;
  return TENON_OK;
}

static void close_backend(TenonBackend* backend) { free(backend); }

static TenonCode describe(TenonBackend* backend, TenonDescription* out, const TenonSink* error) {
  (void)backend, (void)error;
  out->text->write(out->text->self, "ice", 3);
  out->fingerprint->write(out->fingerprint->self, "1", 1);
  out->flags = TENON_BACKEND_REENTRANT;
  return TENON_OK;
}

static TenonCode patterns(TenonBackend* backend, const TenonPatternSink* sink,
                          const TenonSink* error) {
  const TenonDType float32 = TENON_FLOAT32;
  const TenonPattern pattern = {sizeof(pattern), "scale", "Mul{x, const k}", &float32, 1, 0, 0};
  (void)backend, (void)error;
  sink->add(sink->self, &pattern);
  return TENON_OK;
}

static TenonCode check(TenonBackend* backend, const TenonCompileContext* context,
                       const TenonSink* reason) {
  (void)backend;
  return factor_of(context->graph)->rank == 0
             ? TENON_OK
             : tenon_fail(reason, TENON_UNSUPPORTED, "not a scalar");
}

static TenonCode compile(TenonBackend* backend, const TenonCompileContext* context,
                         const TenonSink* blob, const TenonSink* tag, const TenonSink* error) {
  (void)backend;
  if (context->graph->node_count != 1 || context->graph->input_count != 1) {
    return tenon_fail(error, TENON_UNSUPPORTED, "one node only");
  }
  blob->write(blob->self, factor_of(context->graph)->data, sizeof(float));
  tag->write(tag->self, "v1", 2);
  return TENON_OK;
}

static TenonCode accepts_blob(TenonBackend* backend, const char* tag, const TenonSink* reason) {
  (void)backend;
  return strcmp(tag, "v1") == 0 ? TENON_OK : tenon_fail(reason, TENON_UNSUPPORTED, "not v1");
}

static TenonCode fill(void* user, void* bytes, size_t size, const TenonSink* error) {
  (void)error;
  memcpy(bytes, ((const TenonInitContext*)user)->blob, size);
  return TENON_OK;
}

static TenonCode init(TenonBackend* backend, const TenonInitContext* context,
                      TenonDelegate** delegate, size_t* kept_bytes, const TenonSink* error) {
  const TenonOption* label = NULL;
  const void* factor = NULL;
  TenonCode code = tenon_find_option(context->options, "label", TENON_OPTION_STRING, &label);
  if (code != TENON_OK) return code;
  backend->logger->log(backend->logger->self, TENON_LOG_NOTICE, label->string_value);
  code = context->constants->get(context->constants->self, "factor",
                                 &factor_of(context->graph)->constant_id, 1, context->blob_size,
                                 fill, (void*)context, &factor, error);
  if (code != TENON_OK) return code;
  *delegate = malloc(sizeof(TenonDelegate));
  if (*delegate == NULL) return tenon_fail(error, TENON_OUT_OF_MEMORY, "no memory");
  (*delegate)->factor = factor;
  *kept_bytes = sizeof(TenonDelegate);
  return TENON_OK;
}

static void destroy(TenonBackend* backend, TenonDelegate* delegate) {
  (void)backend;
  free(delegate);
}

static void scale(void* user, size_t begin, size_t end, size_t worker) {
  const Job* job = user;
  (void)worker;
  for (size_t i = begin; i < end; ++i) job->out[i] = job->in[i] * job->factor;
}

static TenonCode execute(TenonBackend* backend, TenonDelegate* delegate,
                         const TenonExecuteContext* context, const TenonSink* error) {
  const TenonTracer* tracer = context->tracer;
  const int64_t begin = tracer->now(tracer->self);
  const size_t size = context->inputs->byte_size;
  Job job = {context->inputs->data, context->scratch(context->self, size), *delegate->factor};
  (void)backend;
  if (job.out == NULL) return tenon_fail(error, TENON_OUT_OF_MEMORY, "no scratch memory");
  context->threads->parallel_for(context->threads->self, size / sizeof(float), 1, scale, &job);
  memcpy(context->outputs->data, job.out, size);
  if (tracer->enabled(tracer->self))
    tracer->event(tracer->self, "thaw", begin, tracer->now(tracer->self));
  return TENON_OK;
}

int32_t tenon_plugin_abi_version(void) { return 1; }

const TenonPluginApi* tenon_plugin_entry(const TenonHostApi* host) {
  static const TenonPluginApi api = {sizeof(api), is_available, open_backend, close_backend,
                                     describe,    patterns,     check,        init,
                                     destroy,     execute,      compile,      accepts_blob};
  return TENON_HAS(TenonHostApi, host, now) ? &api : NULL;
}
