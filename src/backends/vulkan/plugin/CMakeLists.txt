# libredpoll_vulkan: the only code that knows Vulkan, with the compiled shaders. The engine loads it when it is asked for
# a GPU, and it then loads Vulkan, so neither is linked to the other.
find_program(REDPOLL_GLSLC glslc REQUIRED NO_CMAKE_FIND_ROOT_PATH)
find_path(REDPOLL_vulkan_INCLUDE vulkan/vulkan_core.h PATHS /usr/include NO_CMAKE_FIND_ROOT_PATH REQUIRED)
find_path(REDPOLL_volk_INCLUDE volk.c PATHS /usr/include NO_CMAKE_FIND_ROOT_PATH REQUIRED)
# Debian 12 has no package of it, so `make build` unpacks Debian 13's there.
find_path(REDPOLL_vma_INCLUDE vk_mem_alloc.h PATHS /usr/include ${PROJECT_SOURCE_DIR}/.venv/vma/include
          NO_CMAKE_FIND_ROOT_PATH REQUIRED)

# Links to these alone, because a cross compiler must not see the rest of the host's headers.
set(headers ${PROJECT_BINARY_DIR}/deps/vulkan)
file(MAKE_DIRECTORY ${headers})
foreach(path ${REDPOLL_vulkan_INCLUDE}/vulkan ${REDPOLL_vulkan_INCLUDE}/vk_video ${REDPOLL_volk_INCLUDE}/volk.h
             ${REDPOLL_volk_INCLUDE}/volk.c ${REDPOLL_vma_INCLUDE}/vk_mem_alloc.h)
  cmake_path(GET path FILENAME name)
  file(CREATE_LINK ${path} ${headers}/${name} SYMBOLIC)
endforeach()

# Each shader becomes two lists of words. They are not optimised here: that would inline every function of a chain at
# each of its instructions, before the driver has the constants that say which are needed.
file(GLOB shaders CONFIGURE_DEPENDS ../shaders/*.comp)
file(GLOB shader_headers CONFIGURE_DEPENDS ../shaders/*.glsl ../shaders/*.h)
foreach(shader ${shaders})
  cmake_path(GET shader STEM name)
  foreach(storage FLOATS HALVES)
    set(words ${CMAKE_CURRENT_BINARY_DIR}/${name}_${storage}.inc)
    add_custom_command(OUTPUT ${words} DEPENDS ${shader} ${shader_headers}
      COMMAND ${REDPOLL_GLSLC} --target-env=vulkan1.1 -Werror -D${storage} -mfmt=c ${shader} -o ${words})
    list(APPEND compiled ${words})
    string(APPEND arrays "const std::uint32_t ${name}_${storage}[] =\n#include \"${name}_${storage}.inc\"\n;\n")
  endforeach()
  string(APPEND rows "{\"${name}\", ${name}_FLOATS, ${name}_HALVES},\n")
endforeach()
configure_file(spirv.cpp.in spirv.cpp)

add_library(redpoll_vulkan MODULE commands.cpp device.cpp entry.cpp instance.cpp libraries.cpp
                                  ${CMAKE_CURRENT_BINARY_DIR}/spirv.cpp ${compiled})
target_include_directories(redpoll_vulkan SYSTEM PRIVATE ${headers})
target_compile_definitions(redpoll_vulkan PRIVATE REDPOLL_VERSION="${PROJECT_VERSION}")
target_link_libraries(redpoll_vulkan PRIVATE redpoll_internal ${CMAKE_DL_LIBS})
set_source_files_properties(libraries.cpp ${CMAKE_CURRENT_BINARY_DIR}/spirv.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

# The name is that of library_file("libredpoll_vulkan", 0).
if(WIN32)
  redpoll_dll(redpoll_vulkan redpoll_vulkan_api)
  set_target_properties(redpoll_vulkan PROPERTIES PREFIX lib SUFFIX -0.dll LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
  install(TARGETS redpoll_vulkan DESTINATION ${CMAKE_INSTALL_BINDIR})
elseif(CMAKE_SYSTEM_NAME STREQUAL "Linux")
  target_link_options(redpoll_vulkan PRIVATE -Wl,--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
  set_target_properties(redpoll_vulkan PROPERTIES SUFFIX .so.0)
  install(TARGETS redpoll_vulkan DESTINATION ${CMAKE_INSTALL_LIBDIR})
else()
  message(FATAL_ERROR "The GPU plugin is built for Linux and Windows alone")
endif()
