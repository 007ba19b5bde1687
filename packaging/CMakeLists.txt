# Installation and packages. The SDK and each plugin install themselves. Libraries go in lib/ on
# every distribution, since the host finds lib/tenon relative to itself.
add_subdirectory(demo)

install(TARGETS tenon EXPORT TenonTargets
  LIBRARY DESTINATION lib COMPONENT host NAMELINK_COMPONENT dev
  INCLUDES DESTINATION include)
install(TARGETS tenon_cli RUNTIME DESTINATION bin COMPONENT host)
install(TARGETS tenon_worker RUNTIME DESTINATION lib/tenon COMPONENT host)
install(FILES tenon.bash DESTINATION share/bash-completion/completions RENAME tenon COMPONENT host)
install(FILES demo/digits.onnx demo/digits.npy demo/digits.txt demo/classify.cpp demo/README.md
  demo/generate.cpp demo/serve.json demo/request.json DESTINATION share/tenon/demo COMPONENT host)
install(DIRECTORY serve DESTINATION share/tenon COMPONENT host)
install(DIRECTORY ../manifests/examples/ DESTINATION share/tenon/configs COMPONENT host)
install(FILES ../manifests/config.schema.json ../manifests/manifest.schema.json
  DESTINATION share/tenon COMPONENT host)
install(DIRECTORY ../docs/ DESTINATION share/doc/tenon COMPONENT host)

include(notices.cmake)

include(CMakePackageConfigHelpers)
write_basic_package_version_file(TenonConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
configure_file(tenon.pc.in tenon.pc @ONLY)
install(DIRECTORY ../host/include/ DESTINATION include COMPONENT dev)
install(EXPORT TenonTargets NAMESPACE Tenon:: FILE TenonConfig.cmake DESTINATION lib/cmake/Tenon
  COMPONENT dev)
install(FILES "${CMAKE_CURRENT_BINARY_DIR}/TenonConfigVersion.cmake" DESTINATION lib/cmake/Tenon
  COMPONENT dev)
install(FILES "${CMAKE_CURRENT_BINARY_DIR}/tenon.pc" DESTINATION lib/pkgconfig COMPONENT dev)

if(PROJECT_IS_TOP_LEVEL)
  include(packages.cmake)
endif()
