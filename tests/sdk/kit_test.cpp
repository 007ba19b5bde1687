// The SDK's kit, each piece against a slow and plain way to the same answer.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <array>
#include <bit>
#include <cmath>
#include <future>
#include <map>
#include <numeric>
#include <random>
#include <string>
#include <tenon/kit/activation.hpp>
#include <tenon/kit/arena.hpp>
#include <tenon/kit/shape_cache.hpp>
#include <tenon/kit/slice.hpp>
#include <tenon/kit/small_floats.hpp>
#include <tenon/kit/strided_view.hpp>
#include <tenon/kit/window.hpp>
#include <thread>

namespace tenon::kit {
namespace {

using ::testing::ElementsAre;

TEST(KitArena, ReusesTheLowestGapAndMergesNeighbours) {
  Arena arena;
  for (const size_t offset : {0, 64, 128, 192}) EXPECT_EQ(arena.take(1), offset);
  for (const size_t offset : {0, 128, 64}) arena.give_back(offset, 1);
  EXPECT_EQ(arena.take(192), 0);
  arena.give_back(192, 1);
  EXPECT_EQ(arena.take(100), 192);
  EXPECT_EQ(arena.size(), 320);
  EXPECT_THROW(arena.take(Arena::kMaxSize), std::bad_alloc);
  EXPECT_THROW(arena.take(SIZE_MAX), std::bad_alloc);
}

TEST(KitArena, ALargeArenaLosesItsHoles) {
  constexpr size_t kMiB = size_t{1} << 20U;
  // In order, the third would not fit where the first had been.
  std::vector<ArenaBuffer> buffers = {{2 * kMiB, 0, 1}, {kMiB + 1, 1, 2}, {3 * kMiB, 2, 3}};
  EXPECT_EQ(plan_arena(buffers), (4 * kMiB) + 64);
  EXPECT_EQ(buffers[0].offset, 0);
  EXPECT_EQ(buffers[1].offset, 3 * kMiB);
  EXPECT_EQ(buffers[2].offset, 0);
}

TEST(KitArena, BuffersAliveTogetherNeverOverlap) {
  std::mt19937 random(1);
  // The longest lifetimes leave more gaps than an arena tracks.
  for (const auto& [longest, limit] :
       {std::pair<size_t, size_t>{9, SIZE_MAX}, {9, 2000}, {10, SIZE_MAX}, {3000, SIZE_MAX}}) {
    std::vector<ArenaBuffer> buffers(1500);
    for (ArenaBuffer& buffer : buffers) {
      buffer.size = 1 + (random() % 1000);
      buffer.first_step = random() % 500;
      buffer.last_step = buffer.first_step + (random() % longest);
    }
    const std::vector<size_t> sizes = longest == 10 ? std::vector{plan_largest_first(buffers, 16)}
                                                    : plan_arenas(buffers, 16, limit);
    EXPECT_EQ(sizes.size() > 1, limit != SIZE_MAX);
    if (longest <= 10) {
      EXPECT_LT(std::accumulate(sizes.begin(), sizes.end(), size_t{0}), 40000);
    }
    for (const ArenaBuffer& a : buffers) {
      ASSERT_TRUE(a.offset % 16 == 0 && a.offset + a.size <= std::min(sizes.at(a.arena), limit));
      for (const ArenaBuffer* b = buffers.data(); b != &a; ++b) {
        if (a.arena != b->arena || a.last_step < b->first_step || b->last_step < a.first_step)
          continue;
        ASSERT_TRUE(a.offset + a.size <= b->offset || b->offset + b->size <= a.offset);
      }
    }
  }
}

/// Where each element is, in row-major order.
Dims offsets_of(const StridedView<>& view) {
  Dims offsets(view.size(), view.place.offset);
  for (int64_t i = 0; i < view.size(); ++i) {
    int64_t rest = i;
    for (size_t axis = view.rank(); axis-- > 0; rest /= view.dims[axis]) {
      offsets[i] += rest % view.dims[axis] * view.strides[axis];
    }
  }
  return offsets;
}

TEST(KitView, MovesNothing) {
  const auto view = StridedView<>::row_major({0}, {2, 3});
  EXPECT_THAT(offsets_of(view.transposed()), ElementsAre(0, 3, 1, 4, 2, 5));
  EXPECT_THAT(offsets_of(view.sliced(1, 2, 2, -2)), ElementsAre(2, 0, 5, 3));
  EXPECT_THAT(offsets_of(view.sliced(1, 1, 1).broadcast_to({1, 2, 2})), ElementsAre(1, 1, 4, 4));
  EXPECT_FALSE(view.transposed().reshaped({6}));
  EXPECT_TRUE(view.sliced(0, 0, 0).reshaped({0, 7}));
  const Dims order = order_with_last(4, 1);
  EXPECT_EQ(StridedView<>::in_order({0}, {2, 3, 4, 5}, order).memory_order(), order);
}

TEST(KitView, AReshapeKeepsTheOrderOfTheElements) {
  std::mt19937 random(1);
  int in_place = 0;
  for (int round = 0; round < 300; ++round) {
    Dims order = plain_order(4);
    std::swap(order[random() % 4], order[random() % 4]);
    const auto view = StridedView<>::in_order({0}, {2, 6, 1, 4}, order)
                          .sliced(3, 0, 2, 1 + (random() % 2 == 0 ? 1 : 0));
    Dims target(3, 1);
    for (const int64_t factor : {2, 2, 2, 3}) target[random() % 3] *= factor;
    if (const auto reshaped = view.reshaped(target)) {
      ASSERT_EQ(offsets_of(*reshaped), offsets_of(view));
      ++in_place;
    }
  }
  EXPECT_GT(in_place, 50);
}

TEST(KitSlice, ClampsAsOnnxDoes) {
  const auto range = [](int64_t start, int64_t end, int64_t step) {
    const SliceRange found = slice_range(5, start, end, step);
    return std::array{found.first, found.count, found.step};
  };
  EXPECT_THAT(range(-4, INT64_MAX, 2), ElementsAre(1, 2, 2));
  EXPECT_THAT(range(INT64_MAX, INT64_MIN, -1), ElementsAre(4, 5, -1));
  EXPECT_THAT(range(3, -9, INT64_MIN), ElementsAre(3, 1, 1));
  EXPECT_THAT(range(5, 9, 1), ElementsAre(0, 0, 1));
  std::array<SliceRange, 2> ranges;
  decode_slice(Dims{4, 6}, Dims{1}, Dims{-1}, Dims{-1}, Dims{}, ranges.data());
  EXPECT_THAT((std::array{ranges[0].count, ranges[1].first, ranges[1].count}),
              ElementsAre(4, 1, 4));
}

TEST(KitWindow, ReadsDefaultsAndCountsPositions) {
  struct Attributes {
    std::map<std::string, Dims> lists;
    Dims get_ints(const std::string& name) const {
      return lists.contains(name) ? lists.at(name) : Dims();
    }
  };
  const Window<> window = read_window(
      Attributes{{{"kernel_shape", {3, 2}}, {"strides", {2, 3}}, {"pads", {0, 0, 0, 1}}}});
  EXPECT_THAT(window.dilations, ElementsAre(1, 1));
  EXPECT_THAT(window.after, ElementsAre(0, 1));
  EXPECT_EQ(window.positions(0, 6), 2);
  EXPECT_EQ(window.positions(0, 6, true), 3);
  EXPECT_EQ(window.positions(0, 2), 0);
  EXPECT_EQ(window.positions(1, 3, true), 1);  // a second would start in the padding
}

TEST(KitActivation, ReadsClipOnlyIfItsLimitsAreConstant) {
  const uint16_t six = float_to_float16(6);
  std::array<TenonValue, 2> values = {};
  values[1].dtype = TENON_FLOAT16;
  values[1].data = &six;
  const std::array<int32_t, 3> inputs = {0, -1, 1};
  TenonNode node = {};
  node.op = "Clip";
  node.domain = "";
  node.inputs = inputs.data();
  node.input_count = inputs.size();
  TenonGraph graph = {};
  graph.values = values.data();
  graph.value_stride = sizeof(TenonValue);
  graph.nodes = &node;
  EXPECT_FALSE(activation_of({&graph, 0}));
  values[1].constant_id = 1;
  const Activation clip = activation_of({&graph, 0}).value();
  EXPECT_EQ(clip.function, Function::Clamp);
  EXPECT_EQ(clip.alpha, std::numeric_limits<float>::lowest());
  EXPECT_EQ(clip.beta, 6);
  node.op = "Gelu";
  EXPECT_EQ(activation_of({&graph, 0}).value().function, Function::Gelu);
  node.domain = "acme";
  EXPECT_FALSE(activation_of({&graph, 0}));
}

TEST(KitFloats, EveryNumberOfEveryFormatSurvivesARoundTrip) {
  int formats = 0;
  for (int number = 1; number < 32; ++number) {
    const auto dtype = static_cast<plugin::DType>(number);
    if (!is_small_float(dtype)) continue;
    ++formats;
    for (uint32_t code = 0; code < 1U << bit_width(dtype); ++code) {
      const float value = decode_small_float(dtype, code);
      if (std::isnan(value)) continue;
      ASSERT_EQ(encode_small_float(dtype, value, {false}), code) << number;
    }
  }
  EXPECT_EQ(formats, 8);
}

TEST(KitFloats, TheQuickConversionsGiveTheSameBits) {
  using enum plugin::DType;
  const auto same = [](float a, float b) {
    return std::bit_cast<uint32_t>(a) == std::bit_cast<uint32_t>(b) ||
           (std::isnan(a) && std::isnan(b));
  };
  for (uint32_t code = 0; code <= UINT16_MAX; ++code) {
    ASSERT_TRUE(same(float16_to_float(code), decode_small_float(Float16, code))) << code;
    ASSERT_TRUE(same(bfloat16_to_float(code), decode_small_float(BFloat16, code))) << code;
    // Ties of either format, and their neighbours.
    for (const uint32_t low : {0x0000, 0x0FFF, 0x1000, 0x1001, 0x3000, 0x8000, 0x8001, 0xF000}) {
      const auto value = std::bit_cast<float>(code << 16U | low);
      ASSERT_EQ(float_to_float16(value), encode_small_float(Float16, value)) << value;
      ASSERT_EQ(float_to_bfloat16(value), encode_small_float(BFloat16, value)) << value;
    }
  }
}

TEST(KitShapeCache, DropsTheLeastRecentEntryButNotFromItsHolder) {
  ShapeCache<int> cache(2);
  int made = 0;
  const auto get = [&](uint64_t id) { return cache.get(id, [&] { return ++made; }); };
  get(1);
  const auto held = get(2);
  EXPECT_EQ(*get(1), 1);
  EXPECT_EQ(*get(3), 3);
  EXPECT_EQ(*get(1), 1);
  EXPECT_EQ(*get(2), 4);
  EXPECT_EQ(*held, 2);
}

TEST(KitShapeCache, AMissDelaysNoOtherThread) {
  ShapeCache<int> cache;
  std::promise<void> begun;
  std::promise<void> may_end;
  std::jthread slow([&] {
    const auto entry = cache.get(1, [&] {
      begun.set_value();
      may_end.get_future().wait();
      return 1;
    });
    EXPECT_EQ(*entry, 2) << "the first entry to be finished wins";
  });
  begun.get_future().wait();
  EXPECT_EQ(*cache.get(1, [] { return 2; }), 2);
  may_end.set_value();
}

}  // namespace
}  // namespace tenon::kit
