# GoogleTest is built from its sources, which also serves a cross compiler.
find_path(REDPOLL_GOOGLETEST_SOURCE googletest/src/gtest-all.cc PATHS /usr/src/googletest NO_CMAKE_FIND_ROOT_PATH REQUIRED)
set(gtest_root ${REDPOLL_GOOGLETEST_SOURCE}/googletest)
add_library(redpoll_gtest STATIC ${gtest_root}/src/gtest-all.cc ${gtest_root}/src/gtest_main.cc)
target_include_directories(redpoll_gtest SYSTEM PUBLIC ${gtest_root}/include PRIVATE ${gtest_root})
target_compile_options(redpoll_gtest PUBLIC -O0)  # The time of a test goes into the engine, not into itself.
if(EMSCRIPTEN)
  target_compile_options(redpoll_gtest PUBLIC -fexperimental-library)  # For std::jthread.
elseif(WIN32)
  target_compile_options(redpoll_gtest PUBLIC -Wa,-mbig-obj)
endif()

file(GLOB test_sources CONFIGURE_DEPENDS cpp/*.cpp)
if(NOT CMAKE_SYSTEM_NAME STREQUAL "Linux")
  list(FILTER test_sources EXCLUDE REGEX "/(fork|nnapi|sysfs)_test")
endif()
add_library(redpoll_test_cases OBJECT ${test_sources} ${PROJECT_SOURCE_DIR}/bench/kernel_cases.cpp)
target_include_directories(redpoll_test_cases PRIVATE ${PROJECT_SOURCE_DIR}/bench)
target_link_libraries(redpoll_test_cases
  PUBLIC redpoll_engine $<TARGET_NAME_IF_EXISTS:neuralnetworks> redpoll_gtest deps::protozero)
target_compile_definitions(redpoll_test_cases PRIVATE REDPOLL_EXAMPLES="${PROJECT_SOURCE_DIR}/examples")
if(REDPOLL_SANITIZE)
  set_source_files_properties(cpp/runtime_test.cpp soak/soak.cpp PROPERTIES COMPILE_DEFINITIONS REDPOLL_SANITIZED)
endif()
target_precompile_headers(redpoll_test_cases PRIVATE <gtest/gtest.h> <filesystem> <functional> <random>)
redpoll_group_by_folder(redpoll_test_cases)

# Each program runs in two halves, for two cores.
function(redpoll_test_program target name)
  add_executable(${target})
  target_link_libraries(${target} PRIVATE redpoll_test_cases)
  foreach(shard 0 1)
    add_test(NAME ${name}_${shard} COMMAND ${target} --gtest_brief=1)
    set_tests_properties(${name}_${shard} PROPERTIES ENVIRONMENT "GTEST_TOTAL_SHARDS=2;GTEST_SHARD_INDEX=${shard}")
  endforeach()
endfunction()

if(EMSCRIPTEN)
  add_link_options(-O1 -sPTHREAD_POOL_SIZE=16 -sEXIT_RUNTIME -sNODERAWFS --pre-js=${CMAKE_CURRENT_SOURCE_DIR}/ports/in_node.js)
endif()

add_executable(redpoll_replay replay/replay.cpp)
target_link_libraries(redpoll_replay PRIVATE redpoll_engine)

if(EMSCRIPTEN)
  foreach(kernels simd relaxed)
    redpoll_test_program(redpoll_tests_${kernels} ${kernels})
    target_link_libraries(redpoll_tests_${kernels} PRIVATE redpoll_kernels_portable redpoll_kernels_wasm_${kernels})
  endforeach()
  target_link_libraries(redpoll_replay PRIVATE redpoll_kernels_portable redpoll_kernels_wasm_relaxed)
  return()
endif()
redpoll_test_program(redpoll_tests engine)

if(UNIX)
  add_executable(redpoll_soak soak/soak.cpp)
  target_link_libraries(redpoll_soak PRIVATE redpoll_engine)
endif()

if(REDPOLL_VULKAN)
  add_dependencies(redpoll_tests redpoll_vulkan)
  if(UNIX)
    add_library(redpoll_fault_layer MODULE gpu/fault_layer.cpp)
    target_include_directories(redpoll_fault_layer SYSTEM PRIVATE ${PROJECT_BINARY_DIR}/deps/vulkan)
    configure_file(gpu/fault_layer.json ${CMAKE_LIBRARY_OUTPUT_DIRECTORY} COPYONLY)
  endif()
endif()

if(REDPOLL_SANITIZE STREQUAL "address")
  add_subdirectory(fuzz)
elseif(REDPOLL_CLI)
  add_subdirectory(fuzz EXCLUDE_FROM_ALL)  # For clang-tidy alone.
endif()

# For clang-tidy alone, once `make test-onnxruntime` has fetched the real headers.
find_path(REDPOLL_ONNXRUNTIME_INCLUDE onnxruntime_cxx_api.h NO_DEFAULT_PATH
          PATHS ${PROJECT_SOURCE_DIR}/.venv/onnxruntime-cpp/include/onnxruntime/core/session)
if(REDPOLL_ONNXRUNTIME_INCLUDE)
  file(GLOB_RECURSE client_sources CONFIGURE_DEPENDS onnxruntime/*.cpp)
  add_library(redpoll_onnxruntime_clients OBJECT EXCLUDE_FROM_ALL ${client_sources})
  target_include_directories(redpoll_onnxruntime_clients SYSTEM PRIVATE ${REDPOLL_ONNXRUNTIME_INCLUDE})
  target_link_libraries(redpoll_onnxruntime_clients PRIVATE redpoll_internal)
endif()

add_executable(redpoll_c_test c/api_test.c)
target_link_libraries(redpoll_c_test PRIVATE redpoll)
set_target_properties(redpoll_c_test PROPERTIES C_STANDARD 99 C_EXTENSIONS OFF)
add_test(NAME c_api COMMAND redpoll_c_test ${PROJECT_SOURCE_DIR}/examples/digits/digits.onnx)

# These take a model, which the Python test of the same subject writes for them.
foreach(subject language operators strings)
  add_executable(redpoll_c_${subject}_test c/${subject}_test.c)
  target_link_libraries(redpoll_c_${subject}_test PRIVATE redpoll)
  set_target_properties(redpoll_c_${subject}_test PROPERTIES C_STANDARD 99 C_EXTENSIONS OFF)
endforeach()
