file(GLOB command_sources CONFIGURE_DEPENDS *.cpp)
add_executable(redpoll_cli ${command_sources})
target_link_libraries(redpoll_cli PRIVATE redpoll_engine deps::cli11 deps::json deps::stb)
set_target_properties(redpoll_cli PROPERTIES OUTPUT_NAME redpoll)
# Arguments and reports need no speed, and CLI11 and the JSON library take long to optimise.
set_source_files_properties(inspect.cpp main.cpp report.cpp run.cpp timing.cpp verify.cpp PROPERTIES COMPILE_OPTIONS -O0)
set_source_files_properties(stb.cpp PROPERTIES COMPILE_OPTIONS -w)

if(SKBUILD)
  install(TARGETS redpoll_cli DESTINATION ${SKBUILD_SCRIPTS_DIR} COMPONENT python)
else()
  install(TARGETS redpoll_cli)
endif()
