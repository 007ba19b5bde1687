// What the C++ side tells a kernel. This file is both C++ and GLSL; see kernel.hpp and common.glsl.
//
// A kernel has four strided operands: A, B, C and the output. An ivec4 of offsets or steps holds
// one for each, in that order, counted in elements. D, E and F are read as each kernel says. A
// thread works on quads: four neighbours along the operands' last axis. An ivec2 is (x, y).

const int kMaxRank = 8;

// How a quad of an operand is reached.
const int kAbsent = 0;
const int kVector = 1;  // one aligned load
const int kSplat = 2;   // the axis is broadcast
const int kGather = 3;  // element by element

// How an operand's elements are stored. Kernels unpack them from 32-bit words, which needs no
// optional feature of a device.
const int kFloat32 = 0;
const int kFloat16 = 1;
const int kClampedFloat16 = 2;  // a float32 under precision=fp16: finite values stay finite
const int kUInt4 = 3;
const int kInt4 = 4;
const int kBool = 5;
const int kUInt8 = 6;
const int kInt8 = 7;
const int kUInt16 = 8;
const int kInt16 = 9;  // the last that a float32 holds exactly
const int kUInt32 = 10;
const int kInt32 = 11;
const int kInt64 = 12;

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
const int kRound = 21;
const int kSign = 22;
const int kSin = 23;
const int kCos = 24;
const int kSoftsign = 25;
const int kMish = 26;
const int kSelu = 27;
const int kCelu = 28;
const int kThresholdedRelu = 29;  // the last of the kit's
const int kSquare = 30;
const int kTan = 31;
const int kAsin = 32;
const int kAcos = 33;
const int kAtan = 34;
const int kSinh = 35;
const int kCosh = 36;
const int kAsinh = 37;
const int kAcosh = 38;
const int kAtanh = 39;
// From here on, a NaN need not give a NaN.
const int kShrink = 40;  // alpha is its lambd, and beta its bias
const int kIsNan = 41;
const int kIsInf = 42;  // alpha and beta are 1 to detect the negative and the positive one
const int kNanToZero = 43;
const int kFiniteOrZero = 44;

// Variant::operation of elementwise.comp and integer.comp. An absent operand is 0.
const int kCopy = 0;
const int kSub = 1;
const int kDiv = 2;
const int kWhere = 3;
const int kAdd = 4;  // these four also fold rows
const int kMul = 5;
const int kMax = 6;
const int kMin = 7;
const int kEqual = 8;
const int kNotEqual = 9;
const int kLess = 10;
const int kLessOrEqual = 11;
// Of integer.comp alone.
const int kRemainder = 12;  // with the dividend's sign
const int kModulo = 13;     // with the divisor's
const int kBitAnd = 14;
const int kBitOr = 15;
const int kBitXor = 16;
// Of elementwise.comp alone. Quantised values stop at alpha and beta.
const int kPow = 17;
const int kPRelu = 18;
const int kScaleShift = 19;    // A B + C
const int kDequantize = 20;    // (A - C) B
const int kQuantize = 21;      // round(A / B) + C
const int kQuantizeHalf = 22;  // the same, with the quotient in float16
const int kRequantize = 23;    // kQuantize, then kDequantize
const int kRescale = 24;       // round(A B) + C
const int kRangeScale = 25;    // DynamicQuantizeLinear's scale, from the lowest and the highest
const int kRangeZero = 26;     // its zero point, from the lowest and the scale

// Variant::operation of product.comp.
const int kMatrices = 0;
const int kConvolution = 1;

// Variant::operation of pool.comp, besides kMax.
const int kAverage = 0;
const int kAverageWithPadding = 1;

// Variant::operation of normalise.comp.
const int kSoftmax = 0;
const int kLogSoftmax = 1;
const int kLayerNorm = 2;
const int kRmsNorm = 3;

// What reduce.comp and scan.comp give for a row.
const int kTotal = 0;
const int kFirstPlace = 1;  // of the largest or the smallest
const int kLastPlace = 2;
const int kRunningTotals = 3;
const int kEarlierTotals = 4;  // each leaves its own element out

// Variant::operation of gather.comp.
const int kLookUp = 0;  // an index that is out of range is a fault
const int kLookUpOrZero = 1;
const int kBlend = 2;  // sums several elements, with the weights C

// Variant::operation of cache.comp.
const int kKeepRows = 0;
const int kAppendRows = 1;
const int kRotateRows = 2;

// Bits of attention.comp's Variant::operation.
const int kCausal = 1;
const int kMasked = 2;
const int kMaskHides = 4;  // a mask at or below beta replaces the score
const int kGuardsNan = 8;
const int kSoftCapped = 16;  // at alpha
const int kHasLengths = 32;
const int kHasSinks = 64;

// What a kernel found wrong with the data.
const int kBadIndex = 1;
const int kZeroDivisor = 2;
const int kBadLength = 3;
const int kShortCache = 4;
const int kBadPosition = 5;

// The first fault of a run.
struct Fault {
  int step;  // its index plus 1; 0 while there is none
  int kind;
  int low;  // of the value at fault
  int high;
  int limit;
};

// Everything that depends on shapes, so that a new shape needs no new pipeline. Laid out as std140.
struct Parameters {
  ivec4 offsets;
  // The outer axes, innermost first. Axis i has dims[i / 4][i % 4] entries.
  ivec4 strides[kMaxRank];
  ivec4 dims[kMaxRank / 4];
  ivec4 steps;      // along the last axis
  ivec4 row_steps;  // along the axis before it
  // Each kernel that uses these says how.
  ivec4 sizes;
  ivec4 own_steps;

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
  int has_scales;  // for the columns of a product, in E
  int own_offset;
  int step;  // as in Fault
  float scale;
  float bias_scale;
  float epsilon;
  float alpha;
  float beta;
};
