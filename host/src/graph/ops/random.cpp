// Operators that draw random numbers. Dropout is among the elementwise ones.
#include <string>

#include "graph/ops/inference.hpp"

namespace tenon::ops {
namespace {

// Fills "dtype" in from the input, where there is one.
DType drawn_type(Inference& op) {
  if (op.node().find("dtype") == nullptr) {
    op.set(int_attribute("dtype", static_cast<int64_t>(op.dtype(0))));
  }
  return op.type_attribute("dtype");
}

void infer_random_floats(Inference& op) {
  const DType type = drawn_type(op);
  if (!is_float(type)) fail("it cannot draw {}; set \"dtype\" to a float", dtype_name(type));
  const Dims given = op.node().get_ints("shape");
  op.output(0, op.has(0) ? op.shape(0) : Shape(given.begin(), given.end()), type);
}

void infer_bernoulli(Inference& op) { op.output(0, op.shape(0), drawn_type(op)); }

void infer_multinomial(Inference& op) {
  op.expect_rank(0, 2);
  const DType type = op.type_attribute("dtype");
  if (type != DType::Int32 && type != DType::Int64) {
    fail("attribute \"dtype\" is {}; expected int32 or int64", dtype_name(type));
  }
  const Shape shape = {op.shape(0)[0], op.positive("sample_size")};
  op.expect_something_to_sample(0, shape);
  op.output(0, shape, type);
}

}  // namespace

Rows random_rows() {
  const std::string normal = "mean:float=0 scale:float=1 seed:float ";
  const std::string uniform = "low:float=0 high:float=1 seed:float ";
  return {
      {"RandomNormal", "-> output; random", normal + "dtype:int=1 shape:ints!",
       infer_random_floats},
      {"RandomNormalLike", "input:any -> output; random", normal + "dtype:int",
       infer_random_floats},
      {"RandomUniform", "-> output; random", uniform + "dtype:int=1 shape:ints!",
       infer_random_floats},
      {"RandomUniformLike", "input:any -> output; random", uniform + "dtype:int",
       infer_random_floats},
      {"Bernoulli", "input:float -> output; random", "dtype:int seed:float", infer_bernoulli},
      {"Multinomial", "input:float -> output; random", "dtype:int=6 sample_size:int=1 seed:float",
       infer_multinomial},
  };
}

}  // namespace tenon::ops
