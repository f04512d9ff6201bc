find_package(benchmark REQUIRED)
add_executable(redpoll_bench kernel_cases.cpp kernels.cpp)
target_link_libraries(redpoll_bench PRIVATE redpoll_engine benchmark::benchmark)

add_executable(redpoll_bench_calls calls.cpp)
target_link_libraries(redpoll_bench_calls PRIVATE redpoll redpoll_onnxruntime redpoll_internal deps::protozero benchmark::benchmark)
