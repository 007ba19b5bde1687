// Transcendental functions of whole arrays. `y` may be `x`.
#pragma once

#include <complex>
#include <cstdint>

namespace tenon::portable {

/// Float32 is vectorised, within a few units in the last place, and flushes denormal results.
void exp_all(const float* x, float* y, int64_t count);
void erf_all(const float* x, float* y, int64_t count);
void tanh_all(const float* x, float* y, int64_t count);

void exp_all(const double* x, double* y, int64_t count);
void erf_all(const double* x, double* y, int64_t count);
void tanh_all(const double* x, double* y, int64_t count);

/// Softmax of one row, or its logarithm.
void softmax_row(const float* x, float* y, int64_t count, bool logarithm = false);
void softmax_row(const double* x, double* y, int64_t count, bool logarithm = false);

/// Replaces each of `count` lines of `length` numbers by its discrete Fourier transform.
void fourier_all(std::complex<double>* lines, int64_t count, int64_t length, bool inverse);

}  // namespace tenon::portable
