/* Tenon's plugin ABI, version 1. Standalone C99.
 *
 * A plugin exports tenon_plugin_abi_version and tenon_plugin_entry, and links nothing of the host.
 *
 * Growth     Every struct starts with its size and fields are only appended; test a later field
 *            with TENON_HAS. Arrays of structs carry their stride; index them with TENON_AT.
 *            Unknown flag bits are ignored. An optional function may be null.
 * Failure    A call returns a TenonCode and writes the message to its `error` sink. No exception
 *            or longjmp crosses, and whoever allocates frees.
 * Borrowing  Whatever a call receives is valid until that call returns, unless its comment says
 *            more. Strings are UTF-8, end in NUL and are never null.
 * Lifetimes  The library is never unloaded. A backend is one opened device and holds all of a
 *            plugin's state. A delegate is one region, ready to run, and ends before its backend.
 * Threads    Any call may come from any thread, concurrently, except on one delegate.
 */
#ifndef TENON_PLUGIN_ABI_H
#define TENON_PLUGIN_ABI_H

/* NOLINTBEGIN(modernize-*,performance-enum-size): this header is C */
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define TENON_ABI_VERSION 1

/* Operators of the default domain reach a backend in the form that this ONNX opset gives them. */
#define TENON_ONNX_OPSET 27

#if defined(_WIN32)
#define TENON_PLUGIN_EXPORT __declspec(dllexport)
#else
#define TENON_PLUGIN_EXPORT __attribute__((visibility("default")))
#endif

/* Whether the struct of type `type` at `pointer` is long enough to hold `field`. */
#define TENON_HAS(type, pointer, field) \
  ((pointer)->struct_size >= offsetof(type, field) + sizeof((pointer)->field))

/* A pointer to element `index` of a strided array. */
#define TENON_AT(type, first, stride, index) \
  ((const type*)(const void*)((const char*)(first) + ((size_t)(index) * (stride))))

/* ---- Failures ---- */

typedef int32_t TenonCode;
enum {
  TENON_OK = 0,
  TENON_FAILED = 1,           /* this call failed; the backend is still usable */
  TENON_INVALID_ARGUMENT = 2, /* the caller's data or options are at fault */
  TENON_NOT_FOUND = 3,
  TENON_UNSUPPORTED = 4, /* the "no" of is_available, check and accepts_blob */
  TENON_OUT_OF_MEMORY = 5,
  TENON_TIMED_OUT = 6,
  TENON_DEVICE_LOST = 7, /* the backend and all of its delegates are unusable from now on */
  TENON_STOPPED = 8      /* execute gave up because should_stop said so */
};

/* Collects text or bytes for whoever made it. `write` appends a copy. One thread at a time. */
typedef struct TenonSink {
  size_t struct_size;
  void* self;
  void (*write)(void* self, const void* bytes, size_t size);
} TenonSink;

/* Writes `message` and returns `code`: `return tenon_fail(error, TENON_FAILED, "why");` */
static inline TenonCode tenon_fail(const TenonSink* error, TenonCode code, const char* message) {
  size_t size = 0;
  while (message[size] != '\0') ++size;
  error->write(error->self, message, size);
  return code;
}

/* ---- Tensors ---- */

/* ONNX's TensorProto.DataType. Elements under 8 bits are packed as in ONNX, low bits first. */
typedef int32_t TenonDType;
enum {
  TENON_UNDEFINED = 0,
  TENON_FLOAT32 = 1,
  TENON_UINT8 = 2,
  TENON_INT8 = 3,
  TENON_UINT16 = 4,
  TENON_INT16 = 5,
  TENON_INT32 = 6,
  TENON_INT64 = 7,
  TENON_STRING = 8, /* only with TENON_BACKEND_STRINGS */
  TENON_BOOL = 9,
  TENON_FLOAT16 = 10,
  TENON_FLOAT64 = 11,
  TENON_UINT32 = 12,
  TENON_UINT64 = 13,
  TENON_BFLOAT16 = 16,
  TENON_FLOAT8E4M3FN = 17,
  TENON_FLOAT8E4M3FNUZ = 18,
  TENON_FLOAT8E5M2 = 19,
  TENON_FLOAT8E5M2FNUZ = 20,
  TENON_UINT4 = 21,
  TENON_INT4 = 22,
  TENON_FLOAT4E2M1 = 23,
  TENON_FLOAT8E8M0 = 24,
  TENON_UINT2 = 25,
  TENON_INT2 = 26
};

/* An element of a string tensor: UTF-8 that may hold NULs and need not end in one. An output's
 * elements may point into inputs, constants, scratch memory or the delegate's own, as long as no
 * other execute changes it: the host copies the characters when execute has returned. */
typedef struct TenonString {
  const char* data; /* may be null when size is 0 */
  size_t size;
} TenonString;

/* Where a tensor's bytes live. A backend gets another kind only after asking for it by a flag. */
typedef int32_t TenonMemory;
enum {
  TENON_MEMORY_HOST = 0,
  TENON_MEMORY_DEVICE = 1 /* only with TENON_BACKEND_DEVICE_MEMORY: `data` is a TenonBuffer* */
};

/* Dense and row-major. Inputs are read-only and, like a caller's output buffers, aligned to their
 * element only. An output never overlaps an input or another output, but for
 * TENON_BACKEND_IN_PLACE. */
typedef struct TenonTensor {
  size_t struct_size;
  TenonDType dtype;
  int32_t rank;
  const int64_t* dims;
  void* data; /* may be null when byte_size is 0 */
  size_t byte_size;
  TenonMemory memory;
  int32_t device; /* 0 for host memory */
} TenonTensor;

/* ---- Device memory: since Tenon 0.2 ---- */

typedef struct TenonBuffer TenonBuffer; /* the plugin's own */

typedef struct TenonCopySide {
  size_t struct_size;
  TenonMemory memory;
  void* data;    /* the host's bytes, or a TenonBuffer* */
  size_t offset; /* of the first row, in bytes */
  size_t pitch;  /* from one row's start to the next's; at least row_bytes */
} TenonCopySide;

/* At least one side is on the device, and the two do not overlap. Neither count is 0, and no number
 * need be aligned. */
typedef struct TenonCopy {
  size_t struct_size;
  const TenonCopySide* from;
  const TenonCopySide* to;
  size_t rows;
  size_t row_bytes;
} TenonCopy;

/* ---- Options ---- */

typedef int32_t TenonOptionType;
enum { TENON_OPTION_BOOL = 1, TENON_OPTION_INT, TENON_OPTION_FLOAT, TENON_OPTION_STRING };

typedef int32_t TenonStage;
enum { TENON_STAGE_OPEN = 1, TENON_STAGE_COMPILE, TENON_STAGE_INIT, TENON_STAGE_RUN };

/* Already checked against the manifest: it has the declared type and is in range. */
typedef struct TenonOption {
  size_t struct_size;
  const char* key;
  TenonOptionType type;
  TenonStage stage;
  int64_t int_value; /* also a bool, as 0 or 1 */
  double float_value;
  const char* string_value;
  size_t string_size; /* a string may hold NULs */
} TenonOption;

/* Sorted by key. Holds each option that was set or has a default. */
typedef struct TenonOptions {
  size_t struct_size;
  const TenonOption* items;
  size_t count;
  size_t stride;
} TenonOptions;

/* Sets `*found`. TENON_NOT_FOUND for a missing key, TENON_INVALID_ARGUMENT for another type. */
static inline TenonCode tenon_find_option(const TenonOptions* options, const char* key,
                                          TenonOptionType type, const TenonOption** found) {
  for (size_t i = 0; i < options->count; ++i) {
    const TenonOption* option = TENON_AT(TenonOption, options->items, options->stride, i);
    size_t at = 0;
    while (key[at] != '\0' && key[at] == option->key[at]) ++at;
    if (key[at] != option->key[at]) continue;
    if (option->type != type) return TENON_INVALID_ARGUMENT;
    *found = option;
    return TENON_OK;
  }
  return TENON_NOT_FOUND;
}

/* ---- Graphs ---- */

enum {
  /* A constant that was folded from the input shapes, such as Reshape's target. */
  TENON_VALUE_PER_SHAPE = 1
};

typedef struct TenonValue {
  size_t struct_size;
  const char* name;
  TenonDType dtype;
  int32_t rank;        /* -1 if unknown */
  const int64_t* dims; /* -1 where unknown: only in an output whose shape depends on data */
  /* 0 unless this is a constant. An id names the same bytes for as long as the backend is open and
   * is never reused, so device copies can be keyed on it. */
  uint64_t constant_id;
  const void* data; /* a constant's bytes: read-only, aligned to the element only */
  size_t byte_size;
  uint64_t flags;
} TenonValue;

/* ONNX's AttributeProto.AttributeType. Subgraphs do not cross the ABI. */
typedef int32_t TenonAttributeType;
enum {
  TENON_ATTRIBUTE_FLOAT = 1,
  TENON_ATTRIBUTE_INT = 2,
  TENON_ATTRIBUTE_STRING = 3,
  TENON_ATTRIBUTE_TENSOR = 4,
  TENON_ATTRIBUTE_FLOATS = 6,
  TENON_ATTRIBUTE_INTS = 7,
  TENON_ATTRIBUTE_STRINGS = 8
};

/* A single value is a list of one. Only the pointers of its type are set. */
typedef struct TenonAttribute {
  size_t struct_size;
  const char* name;
  TenonAttributeType type;
  int32_t count;
  const int64_t* ints;
  const float* floats;
  const char* const* strings;
  const size_t* string_sizes;
  const TenonValue* tensor;
} TenonAttribute;

/* Defaults are filled in and auto_pad is resolved into pads. */
typedef struct TenonNode {
  size_t struct_size;
  const char* name;
  const char* op;
  const char* domain;    /* "" for ONNX's own */
  int64_t version;       /* of the domain's opset */
  const int32_t* inputs; /* indices into the graph's values; -1 where omitted */
  size_t input_count;
  const int32_t* outputs;
  size_t output_count;
  const TenonAttribute* attributes;
  size_t attribute_count;
  size_t attribute_stride;
} TenonNode;

/* What a name in a pattern stands for. An optional part that is absent has no capture. */
typedef struct TenonCapture {
  size_t struct_size;
  const char* name;
  int32_t node;  /* -1 for an operand */
  int32_t value; /* the operand, or the node's first output */
} TenonCapture;

/* One occurrence of a pattern. Only the outputs of its last node are used outside it. */
typedef struct TenonMatch {
  size_t struct_size;
  const char* pattern;
  size_t pattern_index; /* in the order of registration */
  const int32_t* nodes; /* indices into the graph's nodes, in an order that can run */
  size_t node_count;
  const TenonCapture* captures;
  size_t capture_count;
  size_t capture_stride;
} TenonMatch;

/* A region: matches and nodes are both in an order that can run, and each node is in one match. */
typedef struct TenonGraph {
  size_t struct_size;
  const TenonValue* values;
  size_t value_count;
  size_t value_stride;
  const TenonNode* nodes;
  size_t node_count;
  size_t node_stride;
  const TenonMatch* matches;
  size_t match_count;
  size_t match_stride;
  const int32_t* inputs; /* the values that execute receives, in order; never constants */
  size_t input_count;
  const int32_t* outputs; /* the values that it writes; later nodes may read them too */
  size_t output_count;
} TenonGraph;

/* ---- Patterns ---- */

/* `expression` is a term of this grammar; docs/patterns.md has examples.
 *
 *   term     = node | operand
 *   node     = [name "="] operator {"|" operator} ["?"] ["(" terms ")" | "{" terms "}"]
 *   operator = [domain "::"] Name ["@" version]
 *   operand  = ["const"] name ["?"] | "_"
 *
 * Inputs that are not listed are free. Braces match two inputs in either order. An optional node
 * that is absent stands for its first term, and an optional operand may be omitted. A name used
 * twice is the same value: `Relu?(Add?{conv=Conv(x, const w, const b?), residual})`.
 *
 * Since Tenon 0.2, a whole expression may be `*` for any of ONNX's own operators, `domain::*` for
 * any of that domain, or `*::*` for any of every other domain. */
typedef struct TenonPattern {
  size_t struct_size;
  const char* name; /* shown as "<backend id>.<name>" */
  const char* expression;
  /* Allowed types of the first input of the innermost, leftmost operator. None means any. */
  const TenonDType* dtypes;
  size_t dtype_count;
  int64_t priority; /* of two overlapping matches the higher wins, then the larger */
  double tolerance; /* as a share of the output's largest magnitude; 0 means 1e-4 */
} TenonPattern;

typedef struct TenonPatternSink {
  size_t struct_size;
  void* self;
  void (*add)(void* self, const TenonPattern* pattern); /* copies it */
} TenonPatternSink;

/* Since Tenon 0.2. One thread at a time. */
typedef struct TenonDeclineSink {
  size_t struct_size;
  void* self;
  /* `match` is an index into the graph's matches. Copies the reason. */
  void (*decline)(void* self, size_t match, const char* reason);
} TenonDeclineSink;

/* ---- The host's services: each may be called from any thread ---- */

typedef int32_t TenonLogLevel;
enum { TENON_LOG_DEBUG = 0, TENON_LOG_NOTICE, TENON_LOG_WARNING, TENON_LOG_ERROR };

typedef struct TenonLogger {
  size_t struct_size;
  void* self;
  void (*log)(void* self, TenonLogLevel level, const char* message);
} TenonLogger;

/* Times are CLOCK_MONOTONIC nanoseconds, as `now` gives them. */
typedef struct TenonTracer {
  size_t struct_size;
  void* self;
  int32_t (*enabled)(void* self);
  int64_t (*now)(void* self);
  void (*event)(void* self, const char* name, int64_t begin, int64_t end);
} TenonTracer;

/* Fills `size` zeroed bytes. Runs on the calling thread, before `get` returns. */
typedef TenonCode (*TenonFill)(void* user, void* bytes, size_t size, const TenonSink* error);

/* Bytes derived from constants, such as repacked weights. They exist once across shapes and
 * threads and are saved in compiled programs, so they hold no pointers, and `layout` must name
 * all else that they depend on. */
typedef struct TenonConstantStore {
  size_t struct_size;
  void* self;
  /* Sets `*bytes` to the entry, calling `fill` if it is missing. It is read-only, aligned to 64
   * bytes, and valid until the delegate that is being made is destroyed. */
  TenonCode (*get)(void* self, const char* layout, const uint64_t* constant_ids, size_t id_count,
                   size_t size, TenonFill fill, void* user, const void** bytes,
                   const TenonSink* error);
} TenonConstantStore;

/* Does items [begin, end). No two tasks that run at once have the same `worker`, which is below
 * the thread count. */
typedef void (*TenonTask)(void* user, size_t begin, size_t end, size_t worker);

typedef struct TenonThreads {
  size_t struct_size;
  void* self;
  /* How many threads this call may keep busy, the calling one included. A backend with threads of
   * its own keeps to it too. In execute it is at most what init was told. */
  size_t count;
  /* Covers [0, items) in ranges of at least `grain` items, and returns when all are done. Inside a
   * task it runs serially, as worker 0. */
  void (*parallel_for)(void* self, size_t items, size_t grain, TenonTask task, void* user);
} TenonThreads;

/* ---- Contexts ---- */

enum {
  /* No device is needed: only describe, patterns, check, compile and close will follow. */
  TENON_OPEN_COMPILE_ONLY = 1
};

typedef struct TenonOpenContext {
  size_t struct_size;
  const char* backend_id;
  const char* folder;          /* the manifest's */
  const TenonOptions* options; /* the open stage's */
  const TenonLogger* logger;   /* valid until close */
  uint64_t flags;
} TenonOpenContext;

enum {
  /* One delegate serves every shape of its region; see TenonExecuteContext.graph. */
  TENON_BACKEND_DYNAMIC_SHAPES = 1,
  /* One delegate may execute on several threads at once. */
  TENON_BACKEND_REENTRANT = 2,
  /* With TENON_BACKEND_DYNAMIC_SHAPES: check's answer holds at every shape. It may read types,
   * ranks, attributes, constants that are not TENON_VALUE_PER_SHAPE, and whether a value is empty,
   * constant or of unknown shape. The host then places the nodes once, not at each new shape. */
  TENON_BACKEND_CHECK_IGNORES_SHAPES = 4,
  /* The backend may be offered nodes that read or write TENON_STRING tensors. No backend is offered
   * one that touches a sequence, a map or an empty optional. */
  TENON_BACKEND_STRINGS = 8,
  /* A GroupQueryAttention's present_key or present_value may be given the very memory of its
   * past_key or past_value. That happens only when the two have one shape, no other node reads the
   * past, and the cache does not slide. Where the two addresses are equal, execute adds the new
   * rows, leaves those before them as they are, even if it fails, and reads none after them. */
  TENON_BACKEND_IN_PLACE = 16,
  /* The plugin has allocate, free and copy, and any of execute's tensors that is not empty may be
   * TENON_MEMORY_DEVICE: a whole buffer of this backend's, laid out as in the host's memory. */
  TENON_BACKEND_DEVICE_MEMORY = 32,
  /* This device is seldom quicker than the CPU, so its priority does not count: it serves only
   * where the config names it. */
  TENON_BACKEND_ONLY_WHEN_NAMED = 64,
  /* With TENON_BACKEND_DYNAMIC_SHAPES: execute may answer TENON_UNSUPPORTED to shapes that are past
   * the device's limits, and the host does that run without the backend. check may decline for
   * such a size even with TENON_BACKEND_CHECK_IGNORES_SHAPES. */
  TENON_BACKEND_DECLINES_SHAPES = 128,
  /* Between its nodes, it keeps float16 values as float32. They then pass to another such region
   * unrounded too: the host adds a Cast to float32, and there a Cast back with the attribute
   * "unrounded", which changes only the type. */
  TENON_BACKEND_WIDE_FLOAT16 = 256
};

/* The host zeroes the results and provides the sinks. */
typedef struct TenonDescription {
  size_t struct_size;
  const TenonSink* text;        /* the device, for people */
  const TenonSink* fingerprint; /* differs whenever blobs or stored constants could */
  uint64_t flags;
  uint64_t max_delegates; /* for one region, after which runs queue; 0 for no limit */
} TenonDescription;

typedef struct TenonCompileContext {
  size_t struct_size;
  const TenonGraph* graph;     /* in check, one match; in choose, all that are offered */
  const TenonOptions* options; /* the open and compile stages' */
} TenonCompileContext;

typedef struct TenonInitContext {
  size_t struct_size;
  const TenonGraph* graph;     /* valid, with its constants, until destroy */
  const TenonOptions* options; /* of every stage; valid until destroy */
  const char* model_name;
  const char* method_name;
  /* What compile wrote, or null if the plugin has no compile. Aligned to 64 bytes, and valid until
   * destroy. */
  const void* blob;
  size_t blob_size;
  const TenonConstantStore* constants;
  const TenonTracer* tracer;
  const TenonThreads* threads;
} TenonInitContext;

typedef struct TenonExecuteContext {
  size_t struct_size;
  const TenonTensor* inputs;
  size_t input_count;
  const TenonTensor* outputs; /* one whose shape is unknown has no data: see allocate_output */
  size_t output_count;
  size_t tensor_stride;
  /* The region at this run's shapes. Without TENON_BACKEND_DYNAMIC_SHAPES it equals init's. With
   * it, names, dims and TENON_VALUE_PER_SHAPE constants may differ, and nothing else. */
  const TenonGraph* graph;
  uint64_t shape_id;           /* equal ids mean equal graphs; never 0, never reused */
  const TenonOptions* options; /* of every stage, the run stage's at their current values */
  const TenonTracer* tracer;
  const TenonThreads* threads;
  void* self;
  /* Uninitialised memory for this call, aligned to 64 bytes; null if there is none to be had. Call
   * it, and allocate_output, from the thread that called execute. */
  void* (*scratch)(void* self, size_t size);
  /* Gives an output of unknown shape its shape and its memory. Required, once, for each. `dtype`
   * may be TENON_UNDEFINED, unless the graph leaves the type open too, as it does for an operator
   * of another domain whose output the model does not declare. */
  TenonCode (*allocate_output)(void* self, size_t index, TenonDType dtype, const int64_t* dims,
                               int32_t rank, void** data, const TenonSink* error);

  /* Since Tenon 0.2; test for these with TENON_HAS. */

  /* Not 0 once the run is cancelled or past its deadline; execute may then return TENON_STOPPED
   * with its outputs unwritten. Cheap, and for any thread. If it is never called, a run stops
   * between regions. */
  int32_t (*should_stop)(void* self);
  /* As in init, for what a new shape needs packed in another way. Entries stay until the delegate
   * is destroyed, so make none from a TENON_VALUE_PER_SHAPE constant. */
  const TenonConstantStore* constants;
} TenonExecuteContext;

/* ---- The two function tables ---- */

typedef struct TenonBackend TenonBackend;   /* the plugin's own */
typedef struct TenonDelegate TenonDelegate; /* the plugin's own */

/* Valid for the life of the process. Services come with each context, since one process may hold
 * several hosts. */
typedef struct TenonHostApi {
  size_t struct_size;
  const char* version;  /* Tenon's, such as "0.1.0" */
  int64_t (*now)(void); /* CLOCK_MONOTONIC, in nanoseconds */
} TenonHostApi;

/* Required: patterns, init, execute. A table may end after execute. */
typedef struct TenonPluginApi {
  size_t struct_size;

  /* Whether this machine can run the backend: TENON_OK, or another code and what is missing.
   * Called in a short-lived process of its own, with no backend open. Null means yes. */
  TenonCode (*is_available)(const TenonOpenContext* context, const TenonSink* reason);

  /* Makes a backend, which the plugin owns until close; several may be open at once. After a
   * failure nothing is closed. If open is null, the other calls get a null backend. */
  TenonCode (*open)(const TenonOpenContext* context, TenonBackend** backend,
                    const TenonSink* error);
  /* The last call on a backend, after every other has returned. */
  void (*close)(TenonBackend* backend);

  /* Each is called once after open, before the calls below. */
  TenonCode (*describe)(TenonBackend* backend, TenonDescription* description,
                        const TenonSink* error);
  TenonCode (*patterns)(TenonBackend* backend, const TenonPatternSink* patterns,
                        const TenonSink* error);

  /* Accepts one match with TENON_OK, or declines it with TENON_UNSUPPORTED and the reason. The
   * answer depends on nothing but the backend and the context. Null accepts all. */
  TenonCode (*check)(TenonBackend* backend, const TenonCompileContext* context,
                     const TenonSink* reason);

  /* Makes a delegate, which the plugin owns until destroy, and may set `*kept_bytes` to the memory
   * that it holds outside the constant store. After a failure nothing is destroyed. */
  TenonCode (*init)(TenonBackend* backend, const TenonInitContext* context,
                    TenonDelegate** delegate, size_t* kept_bytes, const TenonSink* error);
  /* The last call on a delegate, from any thread. May be null. */
  void (*destroy)(TenonBackend* backend, TenonDelegate* delegate);

  /* Writes every output before it returns, and keeps no pointer to a tensor. One thread at a time
   * for a delegate, not always the same one, unless the backend is TENON_BACKEND_REENTRANT. */
  TenonCode (*execute)(TenonBackend* backend, TenonDelegate* delegate,
                       const TenonExecuteContext* context, const TenonSink* error);

  /* Optional. Turns a region into a blob, and a tag that says what can run it. The blob may reach
   * init in another process, on another machine, so it holds no pointers or constant ids. */
  TenonCode (*compile)(TenonBackend* backend, const TenonCompileContext* context,
                       const TenonSink* blob, const TenonSink* tag, const TenonSink* error);
  /* Optional. Whether a blob with this tag runs here. If null, it does when the plugin's version
   * and the fingerprint are those that compiled it. */
  TenonCode (*accepts_blob)(TenonBackend* backend, const char* tag, const TenonSink* reason);

  /* Optional, since Tenon 0.2. Takes the place of check, for a runtime that judges a whole graph:
   * it gets every match at once, and accepts those that it does not decline. A region may be any
   * part of those. It is called again with the parts of what it declined. A failure declines all.
   */
  TenonCode (*choose)(TenonBackend* backend, const TenonCompileContext* context,
                      const TenonDeclineSink* declined, const TenonSink* error);

  /* Optional, since Tenon 0.2: all three or none. See TENON_BACKEND_DEVICE_MEMORY. */

  /* Makes a buffer of `size` bytes, which is not 0, with any contents. After TENON_OUT_OF_MEMORY
   * the value stays in the host's memory. */
  TenonCode (*allocate)(TenonBackend* backend, size_t size, TenonBuffer** buffer,
                        const TenonSink* error);
  /* The last call on a buffer, before close. It comes even after the device is lost. */
  void (*free)(TenonBackend* backend, TenonBuffer* buffer);
  /* Has finished when it returns, as execute has, so the host's order of calls is all the
   * synchronisation that a buffer needs. */
  TenonCode (*copy)(TenonBackend* backend, const TenonCopy* copy, const TenonSink* error);
} TenonPluginApi;

/* TENON_ABI_VERSION once the build has verified that the library imports no host library.
 * tenon_add_plugin() defines this function; a plugin's own source does not. */
TENON_PLUGIN_EXPORT int32_t tenon_plugin_abi_version(void);

/* Returns a table that lives as long as the library. May be called more than once. */
TENON_PLUGIN_EXPORT const TenonPluginApi* tenon_plugin_entry(const TenonHostApi* host);

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*,performance-enum-size) */

#endif
