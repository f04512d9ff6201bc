# The readers of arrays, images and sounds, which a fuzzer uses too.
set(media_sources image.cpp jpeg.cpp media.cpp npy.cpp png.cpp stb.cpp wav.cpp zip.cpp)
add_library(redpoll_media STATIC ${media_sources})
target_include_directories(redpoll_media INTERFACE ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(redpoll_media PUBLIC redpoll_engine deps::stb)

# Where a JPEG's data ends early, stb before 2.28 shifts a zero by more than its width.
file(READ ${PROJECT_BINARY_DIR}/deps/stb/stb/stb_image.h stb_source)
string(REPLACE "(24 - j->code_bits)" "((24 - j->code_bits) % 32)" stb_source "${stb_source}")
file(GENERATE OUTPUT mended/stb_image.h CONTENT "${stb_source}")
target_include_directories(redpoll_media PRIVATE ${CMAKE_CURRENT_BINARY_DIR})

file(GLOB command_sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.cpp)
list(REMOVE_ITEM command_sources ${media_sources})
add_executable(redpoll_cli ${command_sources})
target_link_libraries(redpoll_cli PRIVATE redpoll_media deps::cli11 deps::json)
set_target_properties(redpoll_cli PROPERTIES OUTPUT_NAME redpoll)
# Arguments and reports need no speed, and CLI11 and the JSON library take long to optimise.
set_source_files_properties(inspect.cpp main.cpp report.cpp run.cpp timing.cpp verify.cpp PROPERTIES COMPILE_OPTIONS -O0)
# On a damaged JPEG, stb's arithmetic on pixels can overflow.
set_source_files_properties(stb.cpp PROPERTIES COMPILE_OPTIONS "-w;-fwrapv")

if(SKBUILD)
  install(TARGETS redpoll_cli DESTINATION ${SKBUILD_SCRIPTS_DIR} COMPONENT python)
else()
  install(TARGETS redpoll_cli)
endif()
