# Installation and packages.
add_subdirectory(demo)
