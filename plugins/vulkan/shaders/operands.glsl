// Reading and writing elements of any format. A code is an element's bits, in the low end of a
// word; the bits above them mean nothing. A long is a 64-bit integer as (low, high).

// Macros, so that specialisation settles them before the driver inlines anything.
#define IS_HALF(format) (format == kFloat16 || format == kClampedFloat16)
#define IS_FLOAT(format) (format <= kClampedFloat16)
#define IS_SIGNED(format) (format == kInt4 || format == kInt8 || format == kInt16 || format >= kInt32)
// log2 of the elements in a word.
#define PACKING(format) \
  (format == kFloat32 || format >= kUInt32 ? 0 : IS_HALF(format) || format >= kUInt16 ? 1 : format >= kBool ? 2 : 3)

ivec4 integers_of(int format, int bits, uvec4 codes) {
  codes <<= 32 - bits;
  if (format == kBool) return ivec4(min(codes, 1u));
  return IS_SIGNED(format) ? ivec4(codes) >> (32 - bits) : ivec4(codes >> (32 - bits));
}

vec4 numbers_of(int format, int bits, uvec4 codes) {
  if (format == kFloat32) return uintBitsToFloat(codes);
  if (IS_HALF(format)) {
    return vec4(unpackHalf2x16(codes.x).x, unpackHalf2x16(codes.y).x, unpackHalf2x16(codes.z).x,
                unpackHalf2x16(codes.w).x);
  }
  return format == kUInt32 ? vec4(codes) : vec4(integers_of(format, bits, codes));
}

// A function, since the validation layer miscompiles vector arithmetic on specialisation constants.
uvec4 codes_in_word(uint word, int bits) { return uvec4(word) >> (kLanes * bits); }

uvec2 long_of(int value) { return uvec2(value, value >> 31); }

// codes_<name> and read_<name> give the quad at `at`. Of a quad with fewer than four elements
// `left`, the last is repeated. Only long_<name> reads kInt64, and it reads no floats.
#define INPUT(index, name, access, format)                                                     \
  layout(binding = index) readonly buffer name##_as_words { uint name##_words[]; };            \
  layout(binding = index) readonly buffer name##_as_pairs { uvec2 name##_pairs[]; };           \
  layout(binding = index) readonly buffer name##_as_quads { uvec4 name##_quads[]; };           \
  const int name##_packing = PACKING(format);                                                  \
  const int name##_bits = 32 >> name##_packing;                                                \
  uint code_##name(int at) {                                                                   \
    return name##_words[at >> name##_packing] >> (uint(at) * name##_bits & 31u);               \
  }                                                                                            \
  uvec4 codes_##name(int at, int step, int left) {                                             \
    if (access == kSplat) return uvec4(code_##name(at));                                       \
    if (access != kVector) {                                                                   \
      ivec4 each = at + min(kLanes, left - 1) * step;                                          \
      return uvec4(code_##name(each.x), code_##name(each.y), code_##name(each.z),              \
                   code_##name(each.w));                                                       \
    }                                                                                          \
    if (name##_bits == 32) return name##_quads[at >> 2];                                       \
    if (name##_bits == 16) return name##_pairs[at >> 2].xxyy >> uvec4(0, 16, 0, 16);           \
    return codes_in_word(code_##name(at), name##_bits);                                        \
  }                                                                                            \
  vec4 read_##name(int at, int step, int left) {                                               \
    return numbers_of(format, name##_bits, codes_##name(at, step, left));                      \
  }                                                                                            \
  float number_##name(int at) {                                                                \
    return numbers_of(format, name##_bits, uvec4(code_##name(at))).x;                          \
  }                                                                                            \
  uvec2 long_##name(int at) {                                                                  \
    if (format == kInt64) return name##_pairs[at];                                             \
    if (format == kUInt32) return uvec2(code_##name(at), 0);                                   \
    return long_of(integers_of(format, name##_bits, uvec4(code_##name(at))).x);                \
  }

INPUT(1, a, kAccessA, kFormatA)
INPUT(2, b, kAccessB, kFormatB)
INPUT(3, c, kAccessC, kFormatC)
INPUT(4, d, kAccessOutput, kFormatD)
INPUT(5, e, kGather, kFormatE)
INPUT(6, f, kGather, kFormatF)
layout(binding = 7) buffer output_as_words { uint output_words[]; };
layout(binding = 7) writeonly buffer output_as_pairs { uvec2 output_pairs[]; };
layout(binding = 7) writeonly buffer output_as_quads { uvec4 output_quads[]; };
layout(binding = 8) buffer Faults { Fault fault; };
const int output_packing = PACKING(kFormatOutput);
const int output_bits = 32 >> output_packing;

void report_fault(int kind, uvec2 value, int limit) {
  if (atomicCompSwap(fault.step, 0, p.step) != 0) return;
  fault.kind = kind;
  fault.low = int(value.x);
  fault.high = int(value.y);
  fault.limit = limit;
}

// To the nearest float16, ties to even: packHalf2x16 may round either way.
vec4 round_to_half(vec4 x) {
  uvec4 bits = floatBitsToUint(x);
  vec4 normal = uintBitsToFloat((bits + 0xfffu + (bits >> 13 & 1u)) & ~0x1fffu);
  vec4 y = mix(normal, roundEven(x * 16777216.0) / 16777216.0, lessThan(abs(x), vec4(1.0 / 16384.0)));
  y = mix(y, uintBitsToFloat(bits & 0x80000000u | 0x7f800000u), greaterThan(abs(y), vec4(65504.0)));
  return mix(y, x, isnan(x));
}

// For an integer format, the values are whole and in range.
uvec4 codes_for_output(vec4 value) {
  if (kFormatOutput == kFloat32) return floatBitsToUint(value);
  if (!IS_HALF(kFormatOutput)) return uvec4(ivec4(value));
  if (kFormatOutput == kClampedFloat16) {
    // Masks are often built from the lowest float32, and 0 * inf is NaN.
    value = mix(value, clamp(value, -65504.0, 65504.0), lessThan(abs(value), vec4(INFINITY)));
  }
  value = round_to_half(value);
  return uvec2(packHalf2x16(value.xy), packHalf2x16(value.zw)).xxyy >> uvec4(0, 16, 0, 16);
}

void write_code(int at, uint code) {
  if (output_bits == 32) {
    output_words[at] = code;
    return;
  }
  // Other threads may be writing the rest of the word.
  uint shift = uint(at) * output_bits & 31u;
  uint mask = ~0u >> (32 - output_bits) << shift;
  atomicAnd(output_words[at >> output_packing], ~mask);
  atomicOr(output_words[at >> output_packing], code << shift & mask);
}

void write_codes(int at, int step, int left, uvec4 codes) {
  if (kAccessOutput != kVector || output_bits < 8) {
    [[dont_unroll]] for (int lane = 0; lane < min(left, 4); ++lane) {
      write_code(at + lane * step, codes[lane]);
    }
  } else if (output_bits == 32) {
    output_quads[at >> 2] = codes;
  } else if (output_bits == 16) {
    output_pairs[at >> 2] = codes.xz & 0xffffu | codes.yw << 16;
  } else {
    codes = (codes & 0xffu) << (kLanes * 8);
    output_words[at >> 2] = codes.x | codes.y | codes.z | codes.w;
  }
}

void write_output(int at, int step, int left, vec4 value) {
  write_codes(at, step, left, codes_for_output(value));
}

// A narrower format keeps the low bits.
void write_long(int at, uvec2 value) {
  if (kFormatOutput == kInt64) {
    output_pairs[at] = value;
  } else {
    write_code(at, value.x);
  }
}
