// Sequences, optionals and maps. The host runs their operators, so they have no shape rule, and
// the types of their inputs are checked as they run.
#include "graph/ops/table.hpp"

namespace tenon::ops {

Rows container_rows() {
  return {
      {"SequenceEmpty", "-> output", "dtype:int=1", nullptr},
      {"SequenceConstruct", "inputs*:any -> output", "", nullptr},
      {"SequenceLength", "sequence:any -> length", "", nullptr},
      {"SequenceAt", "sequence:any position:index -> tensor", "", nullptr},
      {"SequenceInsert", "sequence:any tensor:any position?:index -> output", "", nullptr},
      {"SequenceErase", "sequence:any position?:index -> output", "", nullptr},
      {"SplitToSequence", "input:any split?:index -> output", "axis:int=0 keepdims:flag=1",
       nullptr},
      {"ConcatFromSequence", "sequence:any -> output", "axis:int! new_axis:flag=0", nullptr},
      {"Optional OptionalHasElement", "input?:any -> output", "", nullptr},
      {"OptionalGetElement", "input:any -> output", "", nullptr},
      {"ai.onnx.ml::ZipMap", "X:float32 -> Z",
       "classlabels_int64s:ints classlabels_strings:strings", nullptr},
      {"ai.onnx.ml::DictVectorizer", "X:any -> Y",
       "int64_vocabulary:ints string_vocabulary:strings", nullptr},
      {"ai.onnx.ml::CastMap", "X:any -> Y",
       "cast_to:string=TO_FLOAT|TO_STRING|TO_INT64 map_form:string=DENSE|SPARSE max_map:int=1",
       nullptr},
  };
}

}  // namespace tenon::ops
