# GoogleTest is built from its sources, which also serves a cross compiler.
find_path(REDPOLL_GOOGLETEST_SOURCE googletest/src/gtest-all.cc PATHS /usr/src/googletest NO_CMAKE_FIND_ROOT_PATH REQUIRED)
set(gtest_root ${REDPOLL_GOOGLETEST_SOURCE}/googletest)
add_library(redpoll_gtest STATIC ${gtest_root}/src/gtest-all.cc ${gtest_root}/src/gtest_main.cc)
target_include_directories(redpoll_gtest SYSTEM PUBLIC ${gtest_root}/include PRIVATE ${gtest_root})
target_compile_options(redpoll_gtest PUBLIC -O0)  # The time of a test goes into the engine, not into itself.

file(GLOB test_sources CONFIGURE_DEPENDS cpp/*.cpp)
add_executable(redpoll_tests ${test_sources} ${PROJECT_SOURCE_DIR}/bench/kernel_cases.cpp)
target_include_directories(redpoll_tests PRIVATE ${PROJECT_SOURCE_DIR}/bench)
target_link_libraries(redpoll_tests PRIVATE redpoll_engine neuralnetworks redpoll_gtest deps::protozero)
target_compile_definitions(redpoll_tests PRIVATE REDPOLL_EXAMPLES="${PROJECT_SOURCE_DIR}/examples")
if(REDPOLL_SANITIZE)
  set_source_files_properties(cpp/runtime_test.cpp soak/soak.cpp PROPERTIES COMPILE_DEFINITIONS REDPOLL_SANITIZED)
endif()
target_precompile_headers(redpoll_tests PRIVATE <gtest/gtest.h> <filesystem> <functional> <random>)
redpoll_group_by_folder(redpoll_tests)

# Two halves, for two cores.
foreach(shard 0 1)
  add_test(NAME engine_${shard} COMMAND redpoll_tests --gtest_brief=1)
  set_tests_properties(engine_${shard} PROPERTIES ENVIRONMENT "GTEST_TOTAL_SHARDS=2;GTEST_SHARD_INDEX=${shard}")
endforeach()

add_executable(redpoll_replay replay/replay.cpp)
target_link_libraries(redpoll_replay PRIVATE redpoll_engine)

add_executable(redpoll_soak soak/soak.cpp)
target_link_libraries(redpoll_soak PRIVATE redpoll_engine)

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
