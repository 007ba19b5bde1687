// Boost.JSON is compiled in, so that an installation needs no Boost library of a given version.
#include <boost/json/src.hpp>
