add_executable(redpoll_example classify.cpp)
target_link_libraries(redpoll_example PRIVATE Redpoll::redpoll)
add_test(NAME example COMMAND redpoll_example ${CMAKE_CURRENT_SOURCE_DIR}/digits/digits.onnx)
set_tests_properties(example PROPERTIES PASS_REGULAR_EXPRESSION "This is a 1")
