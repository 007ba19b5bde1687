/* A backend in plain C99 that adds an operator of its own domain:
 *
 *   com.example::SoftClip(x; limit = 1) = limit * tanh(x / limit)
 *
 * The host has no shape rule for it. Where the model declares no shape for its output, the backend
 * gives one with allocate_output. */
#include <math.h>
#include <string.h>
#include <tenon/plugin_abi.h>

static const TenonNode* node_at(const TenonGraph* graph, size_t index) {
  return TENON_AT(TenonNode, graph->nodes, graph->node_stride, index);
}

static const TenonValue* value_at(const TenonGraph* graph, int32_t index) {
  return TENON_AT(TenonValue, graph->values, graph->value_stride, index);
}

static float limit_of(const TenonNode* node) {
  for (size_t i = 0; i < node->attribute_count; ++i) {
    const TenonAttribute* found =
        TENON_AT(TenonAttribute, node->attributes, node->attribute_stride, i);
    if (strcmp(found->name, "limit") != 0) continue;
    return found->type == TENON_ATTRIBUTE_FLOAT ? found->floats[0] : NAN;
  }
  return 1;
}

static int is_static(const TenonValue* value) {
  int known = value->dtype != TENON_UNDEFINED && value->rank >= 0;
  for (int32_t axis = 0; axis < value->rank; ++axis) known = known && value->dims[axis] >= 0;
  return known;
}

static TenonCode patterns(TenonBackend* backend, const TenonPatternSink* sink,
                          const TenonSink* error) {
  const TenonDType float32 = TENON_FLOAT32;
  const TenonPattern pattern = {
      sizeof(pattern), "soft_clip", "com.example::SoftClip@1(x)", &float32, 1, 0, 0};
  (void)backend, (void)error;
  sink->add(sink->self, &pattern);
  return TENON_OK;
}

/* The host has checked nothing of an operator that it does not know. */
static TenonCode check(TenonBackend* backend, const TenonCompileContext* context,
                       const TenonSink* reason) {
  const TenonNode* node = node_at(context->graph, 0);
  (void)backend;
  if (node->input_count != 1 || node->output_count != 1 || node->outputs[0] < 0) {
    return tenon_fail(reason, TENON_UNSUPPORTED, "it must have one input and one output");
  }
  if (!(limit_of(node) > 0))
    return tenon_fail(reason, TENON_UNSUPPORTED, "limit is not a positive float");
  const TenonValue* x = value_at(context->graph, node->inputs[0]);
  const TenonValue* y = value_at(context->graph, node->outputs[0]);
  if (is_static(y) && (y->dtype != x->dtype || y->byte_size != x->byte_size)) {
    return tenon_fail(reason, TENON_UNSUPPORTED, "the output is not declared as the input is");
  }
  return TENON_OK;
}

/* There is nothing to prepare, so a delegate is a null pointer and needs no destroy. */
static TenonCode init(TenonBackend* backend, const TenonInitContext* context,
                      TenonDelegate** delegate, size_t* kept_bytes, const TenonSink* error) {
  (void)backend, (void)context, (void)delegate, (void)kept_bytes, (void)error;
  return TENON_OK;
}

/* Sets `*data` to the memory for the value `index`, which is like `x`. */
static TenonCode place_result(const TenonExecuteContext* context, int32_t index,
                              const TenonValue* x, void** data, const TenonSink* error) {
  for (size_t i = 0; i < context->output_count; ++i) {
    if (context->graph->outputs[i] != index) continue;
    if (!is_static(value_at(context->graph, index))) {
      return context->allocate_output(context->self, i, x->dtype, x->dims, x->rank, data, error);
    }
    *data = TENON_AT(TenonTensor, context->outputs, context->tensor_stride, i)->data;
    return TENON_OK;
  }
  *data = context->scratch(context->self, x->byte_size);
  return *data != NULL ? TENON_OK : tenon_fail(error, TENON_OUT_OF_MEMORY, "no scratch memory");
}

static TenonCode execute(TenonBackend* backend, TenonDelegate* delegate,
                         const TenonExecuteContext* context, const TenonSink* error) {
  const TenonGraph* graph = context->graph;
  void** data = (void**)context->scratch(context->self, graph->value_count * sizeof(void*));
  (void)backend, (void)delegate;
  if (data == NULL) return tenon_fail(error, TENON_OUT_OF_MEMORY, "no scratch memory");
  for (size_t i = 0; i < context->input_count; ++i) {
    data[graph->inputs[i]] =
        TENON_AT(TenonTensor, context->inputs, context->tensor_stride, i)->data;
  }
  for (size_t n = 0; n < graph->node_count; ++n) {
    const TenonNode* node = node_at(graph, n);
    const TenonValue* x = value_at(graph, node->inputs[0]);
    const TenonCode code =
        place_result(context, node->outputs[0], x, &data[node->outputs[0]], error);
    if (code != TENON_OK) return code;
    const float* in = x->constant_id != 0 ? x->data : data[node->inputs[0]];
    float* out = data[node->outputs[0]];
    const float limit = limit_of(node);
    for (size_t i = 0; i < x->byte_size / sizeof(float); ++i) out[i] = limit * tanhf(in[i] / limit);
  }
  return TENON_OK;
}

const TenonPluginApi* tenon_plugin_entry(const TenonHostApi* host) {
  static const TenonPluginApi api = {.struct_size = sizeof(api),
                                     .patterns = patterns,
                                     .check = check,
                                     .init = init,
                                     .execute = execute};
  (void)host;
  return &api;
}
