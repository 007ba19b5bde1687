#include "base/error.hpp"

namespace tenon {

Error at_place(std::string_view place, Error error) {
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
