add_executable(redpoll_example classify.cpp)
target_link_libraries(redpoll_example PRIVATE Redpoll::redpoll)
add_test(NAME example COMMAND redpoll_example ${CMAKE_CURRENT_SOURCE_DIR}/digits/digits.onnx)
set_tests_properties(example PROPERTIES PASS_REGULAR_EXPRESSION "This is a 1")

add_executable(redpoll_next_tokens next_tokens.cpp)
target_link_libraries(redpoll_next_tokens PRIVATE Redpoll::redpoll)

add_executable(redpoll_nnapi_example nnapi.c)
target_link_libraries(redpoll_nnapi_example PRIVATE Redpoll::neuralnetworks)
set_target_properties(redpoll_nnapi_example PROPERTIES C_STANDARD 99 C_EXTENSIONS OFF)
add_test(NAME nnapi_example COMMAND redpoll_nnapi_example)
set_tests_properties(nnapi_example PROPERTIES PASS_REGULAR_EXPRESSION "y = 14.5, 0")
