// Attention that never holds more than a tile of scores: it walks the keys in blocks, and rescales
// what it has summed whenever a query meets a larger score.
//
// A, B, C and the output are Q, K, V and Y, as [batch, kv head, sharing query head, token, size]. A
// workgroup does a tile of rows of one kv head, where a row is a (token, sharing head). A thread
// has kRows of them. It scores one quad of keys in a block, and sums kQuads quads of the values.
//
// D is the mask, at p.own_offset and with p.own_steps for (batch, head, token, key). E holds each
// sequence's last position, and F each head's sink. p.sizes is (keys, the keys before the first
// query, the window or 0, unused).
#version 450
#include "common.glsl"
#include "functions.glsl"

layout(constant_id = 10) const int kRows = 1;
layout(constant_id = 11) const int kQuads = 1;
const int kTileRows = kRows * kThreadsY;
#define HAS(bit) ((kOperation & bit) != 0)

shared float peaks[kTileRows * kThreadsX];
shared vec4 weights[kTileRows * kThreadsX];

int batch;
int kv_head;
int key_count;
int first_query;
int first_row;
ivec4 origin;

int row_count() { return p.rows * p.dims[0].x; }
// Rows past the end repeat the last one, and are never stored.
int token_of(int row) { return min(row, row_count() - 1) / p.dims[0].x; }
int share_of(int row) { return min(row, row_count() - 1) % p.dims[0].x; }
int head_of(int row) { return kv_head * p.dims[0].x + share_of(row); }
ivec4 start_of(int row) { return origin + share_of(row) * p.strides[0] + token_of(row) * p.row_steps; }

// The keys [x, y) that a token sees.
ivec2 visible_to(int token) {
  if (!HAS(kCausal)) return ivec2(0, key_count);
  int end = min(first_query + token + 1, key_count);
  return ivec2(p.sizes.z > 0 ? max(end - p.sizes.z, 0) : 0, end);
}

vec4 masked(vec4 scores, int row, ivec4 keys) {
  scores *= p.scale;
  if (HAS(kSoftCapped)) scores = keep_nan(p.alpha * hyperbolic_tangent(scores / p.alpha), scores);
  if (HAS(kMasked)) {
    ivec4 at = p.own_offset + batch * p.own_steps.x + head_of(row) * p.own_steps.y +
               token_of(row) * p.own_steps.z + min(keys, key_count - 1) * p.own_steps.w;
    vec4 mask = numbers_of(kFormatD, d_bits, uvec4(code_d(at.x), code_d(at.y), code_d(at.z), code_d(at.w)));
    if (kFormatD == kBool) mask = mix(vec4(0), vec4(-INFINITY), equal(mask, vec4(0)));
    scores += mask;
    if (HAS(kMaskHides)) scores = mix(scores, mask, lessThanEqual(mask, vec4(p.beta)));
  }
  ivec2 seen = visible_to(token_of(row));
  return mix(vec4(-INFINITY), scores, lessThan(uvec4(keys - seen.x), uvec4(seen.y - seen.x)));
}

void main() {
  int x = int(gl_LocalInvocationID.x) % kThreadsX;
  int y = int(gl_LocalInvocationID.x) / kThreadsX;
  batch = group_index();
  int tile = kTileRows * split_off(batch, divide_up(row_count(), kTileRows));
  kv_head = split_off(batch, p.dims[0].y);
  origin = p.offsets + kv_head * p.strides[1] + batch * p.strides[2];
  key_count = p.sizes.x;
  first_query = p.sizes.y;
  if (HAS(kHasLengths)) {  // cache.comp reports one that is out of range
    key_count = clamp(int(code_e(batch)), 0, key_count - 1) + 1;
    first_query = max(key_count - p.rows, 0);
  }
  first_row = tile + y * kRows;
  int own = y * kRows * kThreadsX;

  int queries[kRows];
  float peak[kRows];
  float total[kRows];  // this thread's share
  vec4 sums[kRows * kQuads];
  [[unroll]] for (int i = 0; i < kRows; ++i) {
    queries[i] = start_of(first_row + i).x;
    // A sink is one more key, whose value is zero.
    peak[i] = HAS(kHasSinks) ? number_f(head_of(first_row + i)) : -INFINITY;
    total[i] = HAS(kHasSinks) && x == 0 ? 1.0 : 0.0;
    [[unroll]] for (int j = 0; j < kQuads; ++j) sums[i * kQuads + j] = vec4(0);
  }

  int end = visible_to(token_of(tile + kTileRows - 1)).y;
  for (int block = visible_to(token_of(tile)).x; block < end; block += 4 * kThreadsX) {
    ivec4 keys = block + 4 * x + kLanes;
    ivec4 key_starts = origin.y + min(keys, end - 1) * p.row_steps.y;
    vec4 scores[kRows];
    [[unroll]] for (int i = 0; i < kRows; ++i) scores[i] = vec4(0);
    for (int k = 0; k < p.depth && keys.x < end; k += 4) {
      int left = p.depth - k;
      bvec4 counts = lessThan(kLanes, ivec4(kAccessA == kVector ? 4 : left));
      mat4 four;
      [[unroll]] for (int j = 0; j < 4; ++j) {
        four[j] = mix(vec4(0), read_b(key_starts[j] + k * p.steps.y, p.steps.y, left), counts);
      }
      [[unroll]] for (int i = 0; i < kRows; ++i) {
        scores[i] += mix(vec4(0), read_a(queries[i] + k * p.steps.x, p.steps.x, left), counts) * four;
      }
    }
    [[unroll]] for (int i = 0; i < kRows; ++i) {
      scores[i] = masked(scores[i], first_row + i, keys);
      vec4 known = mix(scores[i], vec4(-INFINITY), isnan(scores[i]));
      peaks[own + i * kThreadsX + x] = max(max(known.x, known.y), max(known.z, known.w));
    }
    barrier();

    int used = min(kThreadsX, divide_up(end - block, 4));
    float raised[kRows];
    [[unroll]] for (int i = 0; i < kRows; ++i) raised[i] = peak[i];
    for (int other = 0; other < used; ++other) {
      [[unroll]] for (int i = 0; i < kRows; ++i) {
        raised[i] = max(raised[i], peaks[own + i * kThreadsX + other]);
      }
    }
    [[unroll]] for (int i = 0; i < kRows; ++i) {
      float centre = raised[i] == -INFINITY ? 0.0 : raised[i];
      precise vec4 below = scores[i] - centre;
      vec4 weight = keep_nan(exp(below), below);
      float fade = exp(peak[i] - centre);
      weights[own + i * kThreadsX + x] = weight;
      peak[i] = raised[i];
      total[i] = total[i] * fade + dot(weight, vec4(1));
      [[unroll]] for (int j = 0; j < kQuads; ++j) sums[i * kQuads + j] *= fade;
    }
    barrier();

    for (int other = 0; other < used && 4 * x < p.columns; ++other) {
      mat4 values[kQuads];
      [[unroll]] for (int j = 0; j < 4 * kQuads; ++j) {
        int key = block + 4 * other + j % 4;
        int column = 4 * (x + j / 4 * kThreadsX);
        values[j / 4][j % 4] = vec4(0);
        if (key < end && column < p.columns) {
          int at = origin.z + key * p.row_steps.z + column * p.steps.z;
          values[j / 4][j % 4] = read_c(at, p.steps.z, p.columns - column);
        }
      }
      [[unroll]] for (int i = 0; i < kRows; ++i) {
        vec4 weight = weights[own + i * kThreadsX + other];
        [[unroll]] for (int j = 0; j < kQuads; ++j) sums[i * kQuads + j] += values[j] * weight;
      }
    }
  }

  [[unroll]] for (int i = 0; i < kRows; ++i) peaks[own + i * kThreadsX + x] = total[i];
  barrier();
  // As in product.glsl, one copy of the ending serves all rows.
  [[dont_unroll]] for (int i = 0; i < min(kRows, row_count() - first_row); ++i) {
    float whole = 0;
    for (int other = 0; other < kThreadsX; ++other) whole += peaks[own + i * kThreadsX + other];
    // A query that may see nothing gives zeros.
    bool is_blank = whole == 0 || (HAS(kGuardsNan) && isnan(whole));
    int start = start_of(first_row + i).w;
    [[unroll]] for (int j = 0; j < kQuads; ++j) {
      vec4 sum = sums[j];
      [[unroll]] for (int other = 1; other < kRows; ++other) {
        sum = mix(sum, sums[other * kQuads + j], bvec4(other == i));
      }
      int column = 4 * (x + j * kThreadsX);
      if (column >= p.columns) continue;
      write_output(start + column * p.steps.w, p.steps.w, p.columns - column, is_blank ? vec4(0) : sum / whole);
    }
  }
}
