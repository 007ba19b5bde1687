# tenon_read_linkage(<file>) sets, in the caller's scope:
#   imports    the libraries that it needs
#   exports    the symbols that it defines for others
#   undefined  the symbols that it leaves to the loader (ELF and Mach-O)
#   soname     its own name, if it has one (ELF)
#   fault      why it could not be read, or nothing
#
# ELF is read with readelf, which comes with every compiler on Linux; PE and Mach-O with
# llvm-readobj. TENON_READELF and TENON_LLVM_READOBJ may name them.

# Sets `dump`, or `fault`. These tools report some damage only on standard error.
macro(_tenon_dump tool)
  execute_process(COMMAND "${CMAKE_COMMAND}" -E env LC_ALL=C "${tool}" ${ARGN}
    OUTPUT_VARIABLE dump ERROR_VARIABLE complaint RESULT_VARIABLE status)
  if(NOT status EQUAL 0 OR complaint)
    string(STRIP "${tool} cannot read it: ${complaint}" fault)
    set(dump "")
  endif()
endmacro()

# Appends the first group of each match in `dump` to `list`.
function(_tenon_collect list pattern)
  # Brackets and semicolons would confuse CMake's lists.
  string(REGEX REPLACE "[][;]" "|" text "${dump}")
  string(REGEX MATCHALL "${pattern}" matches "${text}")
  foreach(match IN LISTS matches)
    string(REGEX MATCH "${pattern}" match "${match}")
    list(APPEND ${list} "${CMAKE_MATCH_1}")
  endforeach()
  set(${list} "${${list}}" PARENT_SCOPE)
endfunction()

function(tenon_read_linkage file)
  foreach(result IN ITEMS imports exports undefined soname fault)
    set(${result} "")
  endforeach()
  set(magic "")
  if(EXISTS "${file}" AND NOT IS_DIRECTORY "${file}")
    file(READ "${file}" magic LIMIT 4 HEX)
  endif()

  if(magic STREQUAL "7f454c46")
    find_program(TENON_READELF NAMES readelf llvm-readelf NO_CACHE)
    _tenon_dump("${TENON_READELF}" --wide --dynamic --dyn-syms "${file}")
    if(NOT fault AND NOT dump MATCHES "Dynamic section at.*Symbol table")
      set(fault "it has no dynamic section or no dynamic symbols")
    endif()
    _tenon_collect(imports "\\(NEEDED\\)[^|\n]*\\|([^|\n]+)")
    _tenon_collect(imports "\\(FILTER\\)[^|\n]*\\|([^|\n]+)")
    _tenon_collect(imports "\\(AUXILIARY\\)[^|\n]*\\|([^|\n]+)")
    _tenon_collect(soname "\\(SONAME\\)[^|\n]*\\|([^|\n]+)")
    string(REGEX REPLACE "[^\n]* LOCAL [^\n]*" "" dump "${dump}")
    string(REPLACE " PROTECTED " " DEFAULT " dump "${dump}")
    _tenon_collect(exports " DEFAULT +[0-9ABSCOM]+ +([^ @\n]+)")
    _tenon_collect(undefined " UND +([^ @\n]+)")
  elseif(magic MATCHES "^(4d5a|c[ef]faedfe|cafebabe)")
    file(GLOB versioned /usr/bin/llvm-readobj-*)
    find_program(TENON_LLVM_READOBJ NAMES llvm-readobj ${versioned} NO_CACHE)
    if(NOT TENON_LLVM_READOBJ)
      set(fault "reading PE and Mach-O files takes llvm-readobj, which is not installed")
    elseif(magic MATCHES "^4d5a")
      # --needed-libs would miss the delay-loaded ones.
      _tenon_dump("${TENON_LLVM_READOBJ}" --coff-imports --coff-exports "${file}")
      _tenon_collect(imports "Import {\n +Name: ([^\n]+)")
      _tenon_collect(exports "Export {\n[^\n]*\n +Name: ([^\n]*)")
    else()
      _tenon_dump("${TENON_LLVM_READOBJ}" --needed-libs --symbols "${file}")
      string(REGEX MATCH "NeededLibraries \\[[^]]*" needed "${dump}")
      string(REGEX MATCHALL "\n +[^\n]+" imports "${needed}")
      list(TRANSFORM imports STRIP)
      _tenon_collect(exports "Name: _([^ \n]+)[^\n]*\n +Extern\n +Type: Section")
      _tenon_collect(undefined "Name: _([^ \n]+)[^\n]*\n +Extern\n +Type: Undef")
    endif()
  else()
    set(fault "it is not an ELF, PE or Mach-O file")
  endif()

  foreach(result IN ITEMS imports exports undefined soname fault)
    set(${result} "${${result}}" PARENT_SCOPE)
  endforeach()
endfunction()
