// Test cases in ONNX's layout: model.onnx, and test_data_set_N/{input,output}_I.pb.
#pragma once

#include <tenon/program.hpp>

#include "base/answers.hpp"

namespace tenon {

class Backend;

/// The folder itself if it is a case, or else the cases below it, by name. None is an error.
Result<std::vector<std::filesystem::path>> find_cases(const std::filesystem::path& folder);

enum class CaseVerdict { Passed, Refused, Wrong };

std::string_view verdict_name(CaseVerdict verdict);

struct CaseResult {
  /// Refused if the host turns the model down, or its output is random. Any other failure is Wrong.
  CaseVerdict verdict = CaseVerdict::Passed;
  std::string reason = {};
  /// The backends that ran its nodes.
  std::vector<std::string> backends = {};
  /// Holding these until the next case has loaded spares it opening each device again.
  std::vector<std::shared_ptr<Backend>> opened = {};
};

struct VerifySettings {
  LoadSettings load = {};
  /// A case's data.json overrides it with "rtol", "atol" or "same_answer" (a share).
  Tolerance tolerance = {};
};

/// Fails only where no case could run, as when a required backend is missing.
Result<CaseResult> verify_case(const Host& host, const std::filesystem::path& folder,
                               const VerifySettings& settings);

}  // namespace tenon
