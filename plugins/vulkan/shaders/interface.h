// What the C++ side tells a kernel. This file is both C++ and GLSL; see kernel.hpp and common.glsl.
//
// A kernel has four strided operands: A, B, C and the output. An ivec4 of offsets or steps holds
// one for each, in that order, counted in elements. A thread works on quads: four neighbours along
// the operands' last axis. An ivec2 is (x, y).

const int kMaxRank = 8;

// How a quad of an operand is reached.
const int kAbsent = 0;
const int kVector = 1;  // one aligned load
const int kSplat = 2;   // the axis is broadcast
const int kGather = 3;  // element by element

// Variant::activation. Its alpha and beta are the operator's attributes, or Clip's bounds.
const int kIdentity = 0;
const int kClip = 1;
const int kLeakyRelu = 2;
const int kElu = 3;
const int kSigmoid = 4;
const int kHardSigmoid = 5;
const int kHardSwish = 6;
const int kSwish = 7;
const int kTanh = 8;
const int kGelu = 9;
const int kGeluTanh = 10;
const int kSoftplus = 11;
const int kErf = 12;
const int kExp = 13;
const int kLog = 14;
const int kSqrt = 15;
const int kNeg = 16;
const int kAbs = 17;
const int kReciprocal = 18;
const int kFloor = 19;
const int kCeil = 20;
const int kSquare = 21;
const int kBoolToMask = 22;  // true to 0, false to minus infinity

// Variant::operation of elementwise.comp. The last four also fold rows in reduce.comp.
const int kCopy = 0;
const int kSub = 1;
const int kDiv = 2;
const int kPow = 3;
const int kPRelu = 4;
const int kWhere = 5;
const int kAdd = 6;
const int kMul = 7;
const int kMax = 8;
const int kMin = 9;
const int kAddOrHide = 10;  // x + y, or y alone where it is at most alpha

// Variant::operation of product.comp.
const int kMatrices = 0;
const int kConvolution = 1;

// Variant::operation of pool.comp, besides kMax.
const int kAverage = 0;
const int kAverageWithPadding = 1;

// Variant::operation of normalise.comp.
const int kSoftmax = 0;
const int kLogSoftmax = 1;
const int kAttentionSoftmax = 2;  // a row that is wholly masked gives zeros
const int kCausalSoftmax = 3;     // and query i sees keys 0 to i only
const int kGuardedSoftmax = 6;    // a row of NaN gives zeros too
const int kLayerNorm = 4;
const int kRmsNorm = 5;

// Everything that depends on shapes, so that a new shape needs no new pipeline. Laid out as std140.
struct Parameters {
  ivec4 offsets;
  // The outer axes, innermost first. Axis i has dims[i / 4][i % 4] entries.
  ivec4 strides[kMaxRank];
  ivec4 dims[kMaxRank / 4];
  ivec4 steps;      // along the last axis
  ivec4 row_steps;  // along the axis before it

  ivec2 image_size;
  ivec2 image_steps;
  ivec2 output_size;
  ivec2 window_size;
  ivec2 window_strides;
  ivec2 dilations;
  ivec2 pads_before;
  ivec2 pads_after;

  int count;     // of the items that threads are dealt
  int rows;      // M of a product
  int columns;   // the last axis: N of a product
  int depth;     // K of a product
  int channels;  // of one group of a convolution's input
  int has_residual;
  float scale;
  float bias_scale;
  float epsilon;
  float alpha;
  float beta;
};
