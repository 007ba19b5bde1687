// 64-bit integers as pairs of words, since few devices have them.

bool is_negative(uvec2 x) { return int(x.y) < 0; }
bool fits_int(uvec2 x) { return x == long_of(int(x.x)); }
bool is_below(uvec2 x, uvec2 y) { return x.y != y.y ? x.y < y.y : x.x < y.x; }
bool is_less(uvec2 x, uvec2 y) { return x.y != y.y ? int(x.y) < int(y.y) : x.x < y.x; }

uvec2 sum_of(uvec2 x, uvec2 y) {
  uint low = x.x + y.x;
  return uvec2(low, x.y + y.y + uint(low < x.x));
}
uvec2 negated(uvec2 x) { return sum_of(~x, uvec2(1, 0)); }
uvec2 magnitude(uvec2 x) { return is_negative(x) ? negated(x) : x; }
uvec2 doubled(uvec2 x) { return uvec2(x.x << 1, x.y << 1 | x.x >> 31); }

uvec2 product_of(uvec2 x, uvec2 y) {
  uint high, low;
  umulExtended(x.x, y.x, high, low);
  return uvec2(low, high + x.x * y.y + x.y * y.x);
}

// Rounds towards zero. `y` is not 0.
uvec2 quotient_of(uvec2 x, uvec2 y, out uvec2 rest) {
  uvec2 bits = magnitude(x);
  uvec2 divisor = magnitude(y);
  rest = uvec2(0);
  if ((bits.y | divisor.y) == 0) {
    rest.x = bits.x % divisor.x;
    bits.x /= divisor.x;
  } else {
    // The dividend's bits leave at the top as the quotient's enter at the bottom.
    [[dont_unroll]] for (int i = 0; i < 64; ++i) {
      rest = doubled(rest) | uvec2(bits.y >> 31, 0);
      bits = doubled(bits);
      if (is_below(rest, divisor)) continue;
      rest = sum_of(rest, negated(divisor));
      bits.x |= 1u;
    }
  }
  if (is_negative(x)) rest = negated(rest);
  return is_negative(x) != is_negative(y) ? negated(bits) : bits;
}

const float kTwoTo32 = 4294967296.0;

float float_of(uvec2 x) {
  uvec2 size = magnitude(x);
  // The top 32 bits, with the rest as one sticky bit, round as the whole would.
  int extra = findMSB(size.y) + 1;
  uint top = size.x;
  if (extra == 32) {
    top = size.y | uint(size.x != 0);
  } else if (extra > 0) {
    top = size.y << (32 - extra) | size.x >> extra | uint(size.x << (32 - extra) != 0);
  }
  float value = float(top) * uintBitsToFloat(uint(127 + extra) << 23);
  return is_negative(x) ? -value : value;
}

// Rounds towards zero, and stops at the ends of the range. A NaN gives 0.
uvec2 truncated(float x) {
  if (isnan(x)) return uvec2(0);
  if (abs(x) >= kTwoTo32 * 2147483648.0) {
    return x < 0 ? uvec2(0, 0x80000000u) : uvec2(~0u, 0x7fffffffu);
  }
  float high = floor(abs(x) / kTwoTo32);
  uvec2 size = uvec2(abs(x) - high * kTwoTo32, high);
  return x < 0 ? negated(size) : size;
}

// All but the operations that divide.
uvec2 combine_longs(int operation, uvec2 x, uvec2 y) {
  switch (operation) {
    case kAdd: return sum_of(x, y);
    case kSub: return sum_of(x, negated(y));
    case kMul: return product_of(x, y);
    case kMax: return is_less(x, y) ? y : x;
    case kMin: return is_less(y, x) ? y : x;
    case kEqual: return uvec2(x == y, 0);
    case kNotEqual: return uvec2(x != y, 0);
    case kLess: return uvec2(is_less(x, y), 0);
    case kLessOrEqual: return uvec2(!is_less(y, x), 0);
    case kBitAnd: return x & y;
    case kBitOr: return x | y;
    case kBitXor: return x ^ y;
  }
  return x;
}
