# libonnxruntime.so holds its own copy of the engine, so that swapping one file is enough.
file(GLOB onnxruntime_sources CONFIGURE_DEPENDS *.cpp)
add_library(redpoll_onnxruntime SHARED ${onnxruntime_sources})
set_target_properties(redpoll_onnxruntime PROPERTIES OUTPUT_NAME onnxruntime SOVERSION 1)
target_link_libraries(redpoll_onnxruntime PRIVATE redpoll_engine)
redpoll_group_by_folder(redpoll_onnxruntime)
target_compile_definitions(redpoll_onnxruntime PRIVATE REDPOLL_VERSION="${PROJECT_VERSION}")

if(WIN32)
  # Programs import these by their numbers.
  redpoll_dll(redpoll_onnxruntime "OrtGetApiBase @1" "OrtSessionOptionsAppendExecutionProvider_CPU @2")
endif()
if(NOT CMAKE_SYSTEM_NAME STREQUAL "Linux")
  return()
endif()

# A program asks for the symbol version of the one release that it was linked against. A symbol without a version
# satisfies that, if the library also has a node of that name. So the nodes are empty, and "local: *" cannot be used.
# They run on past the release that is served, for programs that will settle for an older table.
set(versions "REDPOLL { local: _Z*; redpoll_*; *pcre2_*; };\n")
foreach(minor RANGE 1 48)
  foreach(patch RANGE 0 9)
    string(APPEND versions "VERS_1.${minor}.${patch} {};\n")
  endforeach()
endforeach()
set(version_script ${CMAKE_CURRENT_BINARY_DIR}/exports.map)
file(GENERATE OUTPUT ${version_script} CONTENT "${versions}")
set_target_properties(redpoll_onnxruntime PROPERTIES LINK_DEPENDS ${version_script})
# Bindings close the library when they are done with it, while the pool's threads still sleep in its code.
target_link_options(redpoll_onnxruntime PRIVATE -Wl,--version-script=${version_script},-z,nodelete
                    $<$<NOT:$<BOOL:${REDPOLL_SANITIZE}>>:-Wl,--no-undefined>)
