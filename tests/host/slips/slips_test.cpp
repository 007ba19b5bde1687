// How much `tenon plugin check` finds at its defaults, and how well it tells it.
#include <gmock/gmock.h>

#include "support/command_json.hpp"

namespace tenon::test {
namespace {

using ::testing::HasSubstr;

class Slips : public ::testing::TestWithParam<std::string> {
 protected:
  boost::json::object check(const std::string& slip, int status,
                            std::vector<std::string> more = {}) const {
    more.insert(more.begin(), {"plugin", "check", fixture_dir("slips") / "slips.json", "--save-dir",
                               saved.path(), "--set", "slips.slip=" + slip});
    return tenon_json(more, status);
  }

  boost::json::object failure_of(const std::string& slip) const {
    return named(check(slip, 1).at("checks"), "pattern " + slip.substr(0, slip.find('.')));
  }

  static int replay(const boost::json::object& failure, const std::string& slip) {
    return run_tenon({"verify", string_at(failure, "case"), "--plugin-dir", fixture_dir("slips"),
                      "--use", "slips", "--set", "slips.slip=" + slip})
        .status;
  }

  TempDir saved;
};

TEST_P(Slips, IsCaughtAtTheDefaults) { EXPECT_EQ(check(GetParam(), 1).at("failed"), 1); }

INSTANTIATE_TEST_SUITE_P(
    Seeded, Slips,
    ::testing::Values(
        "conv.left_pad_from_index_2", "conv.left_pad_from_index_3", "conv.top_pad_for_both_axes",
        "conv.top_pad_from_bottom", "conv.pads_at_most_half_the_kernel", "conv.strides_swapped",
        "conv.stride_as_a_shift", "conv.dilations_swapped", "conv.dilations_ignored",
        "conv.dilation_lost_when_strided", "conv.channel_tail_dropped", "conv.bias_of_first_group",
        "conv.depthwise_multiplier_ignored", "conv.size_of_first_run",
        "conv.size_kept_by_element_count", "conv.layout_omits_the_stride",
        "conv.crash_when_dilated_and_grouped", "integer_conv.padding_ignores_zero_point",
        "integer_conv.first_zero_point_for_all", "integer_conv.zero_point_read_as_int8",
        "pool.left_pad_from_index_2", "pool.end_pads_swapped", "pool.dilations_ignored",
        "pool.count_include_pad_ignored", "pool.ceil_mode_counts_past_the_pads",
        "pool.largest_starts_at_zero", "gemm.both_transposes_not_handled", "gemm.beta_ignored",
        "gemm.alpha_scales_the_bias", "gemm.depth_past_one_block", "gemm.column_bias_read_as_a_row",
        "matmul.batch_broadcast_by_modulo", "matmul.first_batch_never_broadcast",
        "matmul.second_input_of_first_run", "binary.broadcast_by_modulo",
        "binary.scalar_moved_to_the_right", "binary.last_of_a_vector_tail",
        "binary.remainder_of_thread_chunks", "binary.whole_vector_stored_at_the_tail",
        "binary.buffer_of_first_run", "unary.default_alpha", "unary.halves_away_from_zero",
        "unary.absent_minimum_is_zero", "softmax.axes_flattened_as_in_opset_11",
        "softmax.largest_not_subtracted", "norm.only_the_last_axis", "norm.epsilon_ignored",
        "quantise.saturates_at_minus_127", "quantise.halves_away_from_zero",
        "quantise.zero_point_added_before_rounding", "dequantise.axis_always_1",
        "dequantise.block_size_ignored", "dequantise.first_zero_point_for_all",
        "dequantise.zero_point_read_as_int8", "transpose.inverse_order", "reduce.noop_ignored",
        "reduce.negative_axis_is_the_last"));

INSTANTIATE_TEST_SUITE_P(
    FastPathsAndLimits, Slips,
    ::testing::Values("conv.pointwise_path_ignores_pads", "conv.pointwise_path_ignores_strides",
                      "conv.3x3_path_ignores_dilations", "conv.3x3_path_pads_by_one",
                      "conv.depthwise_3x3_path_pads_evenly", "conv.room_for_5x5_taps",
                      "conv.patch_path_repeats_a_row", "conv.bias_of_first_64_channels",
                      "conv.winograd_drops_an_odd_column", "conv.image_step_of_one_group",
                      "integer_conv.sums_in_16_bits", "pool.2x2_path_ignores_pads",
                      "pool.global_path_ignores_pads", "gemm.one_row_path_ignores_alpha",
                      "gemm.bias_added_for_each_256_of_depth", "gemm.second_panel_of_256_columns",
                      "matmul.second_tile_of_both_axes",
                      "binary.equal_counts_taken_for_equal_shapes",
                      "binary.one_tensor_as_both_operands", "binary.index_of_16_bits",
                      "unary.minimum_wins_over_maximum", "unary.larger_of_x_and_alpha_x",
                      "softmax.largest_starts_at_zero", "softmax.row_of_at_most_1024",
                      "norm.epsilon_outside_the_root", "dequantise.difference_in_8_bits",
                      "quantise.made_int32_before_the_clamp", "transpose.at_most_four_axes",
                      "transpose.corner_of_16x16_blocks", "reduce.axes_taken_for_neighbours"));

INSTANTIATE_TEST_SUITE_P(
    Indexing, Slips,
    ::testing::Values("slice.end_read_as_an_int", "slice.start_not_clamped",
                      "expand.target_taken_for_the_shape", "gather.index_axes_swapped",
                      "gather.strides_of_the_indices", "scatter.strides_of_the_indices",
                      "scatter.first_update_for_all", "scatter.reduces_with_the_input_alone",
                      "scatter.negative_coordinate_not_wrapped"));

TEST_F(Slips, WithNoSlipEverythingThatItAcceptsIsTestedAndPasses) {
  const boost::json::object result = check(".", 0);
  EXPECT_FALSE(named(result.at("checks"), "pattern conv").contains("untested"));
}

TEST_F(Slips, WhatABudgetLeavesOutIsReported) {
  const auto conv = named(check("conv.", 0, {"--covering", "3"}).at("checks"), "pattern conv");
  EXPECT_THAT(serialize(conv.at("untested")), HasSubstr(" while Conv "));
}

TEST_F(Slips, AWrongAnswerIsShrunkToWhatShowsIt) {
  const boost::json::object failure = failure_of("conv.left_pad_from_index_2");
  const std::string detail = string_at(failure, "detail");
  EXPECT_THAT(detail, ::testing::ContainsRegex(R"(^Conv on float32 .1, 1, [1-3], [1-3]., )"));
  EXPECT_THAT(detail, HasSubstr("pads ["));
  EXPECT_THAT(detail, ::testing::Not(::testing::ContainsRegex("strides|dilations|group")));
  EXPECT_EQ(replay(failure, "conv.left_pad_from_index_2"), 1);
  EXPECT_EQ(replay(failure, "conv."), 0);
}

TEST_F(Slips, ACrashIsShrunkToo) {
  const std::string detail = string_at(failure_of("conv.crash_when_dilated_and_grouped"), "detail");
  EXPECT_THAT(detail, ::testing::ContainsRegex(R"(^Conv on float32 .1, 2, [1-3], [1-3]., )"));
  EXPECT_THAT(detail, HasSubstr("SIGSEGV"));
}

TEST_F(Slips, StateThatOutlivesAShapeIsReplayedFromOneCase) {
  const boost::json::object failure = failure_of("conv.size_of_first_run");
  EXPECT_THAT(string_at(failure, "detail"), HasSubstr("when the same delegate then runs"));
  EXPECT_EQ(replay(failure, "conv.size_of_first_run"), 1);
  EXPECT_EQ(replay(failure, "conv."), 0);
}

}  // namespace
}  // namespace tenon::test
