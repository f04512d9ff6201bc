find_package(benchmark REQUIRED)
add_executable(redpoll_bench operators.cpp)
target_link_libraries(redpoll_bench PRIVATE redpoll_engine benchmark::benchmark)
