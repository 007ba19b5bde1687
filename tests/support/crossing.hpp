// The bytes that a trace says have crossed between the host and a device.
#pragma once

#include <boost/json.hpp>
#include <tenon/host.hpp>

namespace tenon::test {

/// To the device, and from it.
using Crossed = std::pair<uint64_t, uint64_t>;

template <class Work>
Crossed bytes_crossed(const Host& host, const Work& work) {
  host.start_trace();
  work();
  Crossed total;
  const boost::json::value trace = boost::json::parse(host.stop_trace());
  for (const boost::json::value& event : trace.at("traceEvents").as_array()) {
    const boost::json::value* counts = event.as_object().if_contains("args");
    if (counts == nullptr) continue;
    total.first += counts->at("bytes_to_device").to_number<uint64_t>();
    total.second += counts->at("bytes_from_device").to_number<uint64_t>();
  }
  return total;
}

}  // namespace tenon::test
