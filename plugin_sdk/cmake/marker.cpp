// The marker, for a project that has not enabled C.
#include "marker.c"
