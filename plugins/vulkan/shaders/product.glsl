// Batched matrix products, and convolution as a product whose A is gathered from an image.
//
// A workgroup computes one tile of the output. It walks the depth in slices: while it multiplies the
// slices of A and B that are in shared memory, the next ones are on their way into registers. A
// thread keeps kRows x kQuads quads of sums. Its rows and quads are interleaved with its
// neighbours', so that shared reads have no bank conflicts and global writes coalesce.
//
// With SHUFFLES, a workgroup is one subgroup and a slice is one quad deep. Each thread then fetches
// just the rows of A that it multiplies, and B goes from thread to thread with no shared memory.
//
// The file that includes this defines the type Quad, and quad_of, multiply_add and finish.

layout(constant_id = 10) const int kRows = 1;
layout(constant_id = 11) const int kQuads = 1;
layout(constant_id = 12) const int kDepthQuads = 1;  // divides kThreads

const int kTileRows = kRows * kThreadsY;
const int kTileQuads = kQuads * kThreadsX;
const int kSliceDepth = 4 * kDepthQuads;
const int kPitchA = kTileRows + 1;  // the spare quad spreads writes over the banks
const int kQuadsA = kTileRows * kDepthQuads;
const int kQuadsB = kTileQuads * kSliceDepth;
const int kLoadsA = (kQuadsA + kThreads - 1) / kThreads;
const int kLoadsB = (kQuadsB + kThreads - 1) / kThreads;

int thread;
ivec4 origin;
int first_row;
int first_column;

// For each quad of A that this thread loads: where its row starts, and its window's corner.
int row_starts[kLoadsA];
ivec2 corners[kLoadsA];
Quad next_a[kLoadsA];
Quad next_b[kLoadsB];
Quad sums[kRows * kQuads];

void find_rows() {
  [[unroll]] for (int i = 0; i < kLoadsA; ++i) {
    // Rows past the end repeat the last one, and are never stored.
    int row = min(first_row + (thread + i * kThreads) / kDepthQuads, p.rows - 1);
    if (kOperation == kConvolution) {
      int x = split_off(row, p.output_size.x);
      int y = split_off(row, p.output_size.y);
      corners[i] = ivec2(x, y) * p.window_strides - p.pads_before;
    }
    row_starts[i] = origin.x + row * p.row_steps.x;
  }
}

// A convolution's depth runs over (window y, window x, channel). Gives (x, y, channel).
ivec3 tap_at(int k) {
  int channel = split_off(k, p.channels);
  int x = split_off(k, p.window_size.x);
  return ivec3(ivec2(x, k) * p.dilations, channel);
}

void fetch_matrix(int k) {
  int left = p.depth - k;
  [[unroll]] for (int i = 0; i < kLoadsA; ++i) {
    Quad quad = Quad(0);
    if (left > 0) quad = quad_of(kFormatA, a_bits, codes_a(row_starts[i] + k * p.steps.x, p.steps.x, left));
    next_a[i] = kAccessA == kVector ? quad : mix(Quad(0), quad, lessThan(kLanes, ivec4(left)));
  }
}

void fetch_image(int k) {
  const int kParts = kAccessA == kVector ? 1 : 4;
  [[unroll]] for (int i = 0; i < kLoadsA; ++i) next_a[i] = Quad(0);
  [[unroll]] for (int lane = 0; lane < kParts; ++lane) {
    ivec3 tap = tap_at(k + lane);
    [[unroll]] for (int i = 0; i < kLoadsA; ++i) {
      ivec2 pixel = corners[i] + tap.xy;
      int at = row_starts[i] + pixel_offset(pixel) + tap.z * p.steps.x;
      if (k + lane < p.depth && in_image(pixel)) {
        if (kAccessA == kVector) {
          next_a[i] = quad_of(kFormatA, a_bits, codes_a(at, 1, 4));
        } else {
          next_a[i][lane] = quad_of(kFormatA, a_bits, uvec4(code_a(at))).x;
        }
      }
    }
  }
}

void fetch(int first_k) {
  if (kOperation == kConvolution) {
    fetch_image(first_k + 4 * (thread % kDepthQuads));
  } else {
    fetch_matrix(first_k + 4 * (thread % kDepthQuads));
  }
  [[unroll]] for (int i = 0; i < kLoadsB; ++i) {
    int index = thread + i * kThreads;
    int k = first_k + index / kTileQuads;
    int column = first_column + 4 * (index % kTileQuads);
    next_b[i] = Quad(0);
    if (k < p.depth && column < p.columns) {
      int at = origin.y + k * p.row_steps.y + column * p.steps.y;
      next_b[i] = quad_of(kFormatB, b_bits, codes_b(at, p.steps.y, p.columns - column));
    }
  }
}

// The four terms meet before they join the sum, which is then rounded a quarter as often. With one
// chain over the whole depth, Whisper's encoder misses the CPU's answer.
void accumulate(int i, int j, Quad a, Quad b0, Quad b1, Quad b2, Quad b3) {
  Quad four = multiply_add(a.wwww, b3, multiply_add(a.zzzz, b2, multiply_add(a.yyyy, b1, a.xxxx * b0)));
  precise Quad sum = sums[i * kQuads + j] + four;
  sums[i * kQuads + j] = sum;
}

#ifdef SHUFFLES
void sum_over_depth(int x, int y) {
  for (int k = 0; k < p.depth; k += 4) {
    fetch(k);
    [[unroll]] for (int j = 0; j < kQuads; ++j) {
      Quad b[4];
      [[unroll]] for (int lane = 0; lane < 4; ++lane) {
        int index = lane * kQuads + j;
        b[lane] = subgroupShuffle(next_b[index / kThreads], index % kThreads);
      }
      [[unroll]] for (int i = 0; i < kRows; ++i) accumulate(i, j, next_a[i], b[0], b[1], b[2], b[3]);
    }
  }
}
#else
shared Quad slice_a[kDepthQuads * kPitchA];  // [depth / 4][row], quads along the depth
shared Quad slice_b[kQuadsB];                // [depth][column / 4]

void share() {
  [[unroll]] for (int i = 0; i < kLoadsA; ++i) {
    int index = thread + i * kThreads;
    if (kQuadsA % kThreads == 0 || index < kQuadsA) {
      slice_a[(index % kDepthQuads) * kPitchA + index / kDepthQuads] = next_a[i];
    }
  }
  [[unroll]] for (int i = 0; i < kLoadsB; ++i) {
    int index = thread + i * kThreads;
    if (kQuadsB % kThreads == 0 || index < kQuadsB) slice_b[index] = next_b[i];
  }
}

void multiply(int x, int y, int depth_quads) {
  for (int k = 0; k < depth_quads; ++k) {
    Quad b[4 * kQuads];
    [[unroll]] for (int j = 0; j < 4 * kQuads; ++j) {
      b[j] = slice_b[(4 * k + j % 4) * kTileQuads + x + (j / 4) * kThreadsX];
    }
    [[unroll]] for (int i = 0; i < kRows; ++i) {
      Quad a = slice_a[k * kPitchA + y + i * kThreadsY];
      [[unroll]] for (int j = 0; j < kQuads; ++j) {
        accumulate(i, j, a, b[4 * j], b[4 * j + 1], b[4 * j + 2], b[4 * j + 3]);
      }
    }
  }
}

void sum_over_depth(int x, int y) {
  // The first turn only fetches, and the last only multiplies.
  for (int k = 0; k < p.depth + kSliceDepth; k += kSliceDepth) {
    if (k < p.depth) fetch(k);
    if (k > 0) multiply(x, y, min(kDepthQuads, divide_up(p.depth - k + kSliceDepth, 4)));
    if (k >= p.depth) break;
    barrier();
    share();
    barrier();
  }
}
#endif

// One copy of the ending serves all rows, which keeps the kernel quick to compile. The sums are
// picked by selects, since a variable index would move them out of registers.
void store(int x, int y) {
  int rows = min(kRows, divide_up(p.rows - first_row - y, kThreadsY));
  [[dont_unroll]] for (int i = 0; i < rows; ++i) {
    [[unroll]] for (int j = 0; j < kQuads; ++j) {
      Quad sum = sums[j];
      [[unroll]] for (int other = 1; other < kRows; ++other) {
        sum = mix(sum, sums[other * kQuads + j], bvec4(other == i));
      }
      int column = first_column + 4 * (x + j * kThreadsX);
      if (column < p.columns) finish(sum, origin, first_row + y + i * kThreadsY, column);
    }
  }
}

void main() {
#ifdef SHUFFLES
  thread = int(gl_SubgroupInvocationID);
#else
  thread = int(gl_LocalInvocationID.x);
#endif
  int x = thread % kThreadsX;
  int y = thread / kThreadsX;
  int group = group_index();
  first_column = 4 * kTileQuads * split_off(group, divide_up(p.columns, 4 * kTileQuads));
  first_row = kTileRows * split_off(group, divide_up(p.rows, kTileRows));
  origin = locate(group);
  find_rows();

  [[unroll]] for (int i = 0; i < kRows * kQuads; ++i) sums[i] = Quad(0);
  sum_over_depth(x, y);
  store(x, y);
}
