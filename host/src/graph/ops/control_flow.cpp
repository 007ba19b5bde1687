// If, Loop and Scan. The planner runs them, so they have a form but no shape rule.
#include "graph/ops/table.hpp"

namespace tenon::ops {

Rows control_flow_rows() {
  return {
      {"If", "cond:bool captured*?:any -> outputs*?",
       "then_branch:graph! else_branch:graph! tenon_captured:int", nullptr},
      {"Loop", "M?:int64 cond?:bool initial*?:any -> outputs*?", "body:graph! tenon_captured:int",
       nullptr},
      {"Scan", "inputs*:any -> outputs*?",
       "body:graph! num_scan_inputs:int! scan_input_axes:ints scan_input_directions:ints "
       "scan_output_axes:ints scan_output_directions:ints tenon_captured:int",
       nullptr},
  };
}

}  // namespace tenon::ops
