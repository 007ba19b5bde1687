// Reading and writing single elements of any type.
#pragma once

#include <random>
#include <string>
#include <tenon/tensor.hpp>

namespace tenon {

bool is_floating(DType dtype);
/// The gap between 1 and the next value; 0 for integers.
double epsilon_of(DType dtype);

/// Of a tensor of numbers.
double element_at(const Tensor& tensor, size_t index);
/// Exact for 64-bit integers too.
std::string element_text(const Tensor& tensor, size_t index);
/// Stores a finite value, or the nearest below it in magnitude that the type has.
void set_element(Tensor& tensor, size_t index, double value);

/// Uniform in [low, high) for floating types, and in [low, high] for other numbers. Strings are
/// numerals.
Tensor random_elements(DType dtype, Shape shape, double low, double high, std::mt19937& random);
/// A made-up value of a declared type: floats in [-1, 1), integers 0 or 1, containers of two items.
Tensor random_input(DType dtype, const ContentType& content, Shape shape, std::mt19937& random);

}  // namespace tenon
