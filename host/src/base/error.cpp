#include "base/error.hpp"

namespace tenon {

Error at_place(std::string_view place, Error error) {
  // A backend names the node that failed, which a place of one node has named already.
  const size_t end = error.message.find("): ");
  if (end != std::string::npos && place.ends_with(error.message.substr(0, end + 1))) {
    error.message.erase(0, end + 3);
  }
  error.message = formatted("{}: {}", place, error.message);
  return error;
}

Error current_error() {
  try {
    throw;
  } catch (const Exception& exception) {
    return exception.error();
  } catch (const std::bad_alloc&) {
    return {ErrorCode::OutOfMemory, "out of memory"};
  } catch (const std::exception& exception) {
    return {ErrorCode::Failed, printable(exception.what())};
  }
}

}  // namespace tenon
