# libFuzzer's targets. tools/fuzz.py runs each on a corpus for every format that it reads.
function(redpoll_fuzzer name)
  add_executable(fuzz_${name} ${name}.cpp)
  target_link_libraries(fuzz_${name} PRIVATE redpoll_internal ${ARGN})
  # -fsanitize=fuzzer would put the C++ library before the sanitizer's, which must come first.
  target_link_libraries(fuzz_${name} PRIVATE ${runtime_folder}/libclang_rt.fuzzer-${CMAKE_SYSTEM_PROCESSOR}.a)
endfunction()

redpoll_fuzzer(model redpoll_engine deps::protozero)
target_sources(fuzz_model PRIVATE mutator.cpp)
redpoll_fuzzer(nnapi neuralnetworks)
redpoll_fuzzer(readers redpoll_media)
target_compile_definitions(fuzz_readers PRIVATE REDPOLL_EXAMPLES="${PROJECT_SOURCE_DIR}/examples")
add_custom_target(fuzzers DEPENDS fuzz_model fuzz_nnapi fuzz_readers)
