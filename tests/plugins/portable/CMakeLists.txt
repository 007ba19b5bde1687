if(TARGET tenon_portable)
  tenon_add_tests(portable LABELS host concurrency DEPENDS tenon_portable)
  add_subdirectory(conformance)
endif()
