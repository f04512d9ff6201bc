add_executable(redpoll_cli main.cpp commands.cpp npy.cpp)
target_link_libraries(redpoll_cli PRIVATE redpoll_engine deps::cli11)
set_target_properties(redpoll_cli PROPERTIES OUTPUT_NAME redpoll)
# Parsing arguments needs no speed, and CLI11 takes long to optimise.
set_source_files_properties(main.cpp PROPERTIES COMPILE_OPTIONS -O0)
