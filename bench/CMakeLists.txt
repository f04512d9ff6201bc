find_package(benchmark REQUIRED)
add_executable(redpoll_bench kernel_cases.cpp kernels.cpp)
target_link_libraries(redpoll_bench PRIVATE redpoll_engine benchmark::benchmark)
