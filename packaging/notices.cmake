# The notices of the libraries that are compiled into each package, as Debian records them. They go
# to share/doc/<package>/notices, in the build folder and in an installation.

# add_notices(<component> <package> <library>=<Debian package, as a glob>...)
function(add_notices component package)
  set(folder "${PROJECT_BINARY_DIR}/share/doc/${package}/notices")
  file(MAKE_DIRECTORY "${folder}")
  set(missing "")
  foreach(entry IN LISTS ARGN)
    string(REGEX MATCH "(.*)=(.*)" entry "${entry}")
    set(library "${CMAKE_MATCH_1}")
    file(GLOB found "${CMAKE_SYSROOT}/usr/share/doc/${CMAKE_MATCH_2}/copyright"
      "${TENON_NOTICES_DIR}/${library}.txt")
    if(NOT found)
      list(APPEND missing ${library})
      continue()
    endif()
    list(GET found -1 notice)
    configure_file("${notice}" "${folder}/${library}.txt" COPYONLY)
    # Debian points to the common licences, which another system does not have.
    file(READ "${notice}" text)
    string(REGEX MATCHALL "/usr/share/common-licenses/[-.A-Za-z0-9]*[A-Za-z0-9]" cited "${text}")
    foreach(licence IN LISTS cited)
      if(EXISTS "${licence}")
        cmake_path(GET licence FILENAME name)
        configure_file("${licence}" "${folder}/common-licenses/${name}" COPYONLY)
      endif()
    endforeach()
  endforeach()
  install(DIRECTORY "${folder}" DESTINATION share/doc/${package} COMPONENT ${component})
  if(missing)
    list(JOIN missing ", " missing)
    install(CODE "message(WARNING \"${package} lacks the notices of ${missing}; put each in \"
      \"TENON_NOTICES_DIR as <library>.txt\")" COMPONENT ${component})
  endif()
endfunction()

set(TENON_NOTICES_DIR "" CACHE PATH "Holds <library>.txt for libraries that are not Debian's")
# The worker has its own copy of libstdc++.
add_notices(host tenon boost=libboost1*-dev cli11=libcli11-dev flatbuffers=libflatbuffers-dev
  fmt=libfmt-dev libstdc++=libstdc++6 minizip=libminizip-dev protozero=libprotozero-dev
  xxhash=libxxhash-dev)
if(TARGET tenon_portable)
  add_notices(portable tenon-plugin-portable eigen=libeigen3-dev)
endif()
if(TARGET tenon_onednn)
  add_notices(onednn tenon-plugin-onednn highway=libhwy-dev onednn=libdnnl-dev)
endif()
if(TARGET tenon_vulkan)
  add_notices(vulkan tenon-plugin-vulkan vulkan-headers=libvulkan-dev)
endif()
if(TARGET tenon_provider AND TENON_onnxruntime_LICENCES)
  install(DIRECTORY "${TENON_onnxruntime_LICENCES}/"
    DESTINATION share/doc/tenon-onnxruntime-provider/notices COMPONENT provider)
endif()
