# What makes a model's inputs: above all the readers of arrays, images and sounds, which a fuzzer uses too.
set(media_sources feeds.cpp image.cpp jpeg.cpp media.cpp npy.cpp png.cpp stb.cpp wav.cpp zip.cpp)
add_library(redpoll_media STATIC ${media_sources})
target_include_directories(redpoll_media INTERFACE ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(redpoll_media PUBLIC redpoll_engine deps::stb)
redpoll_group_by_folder(redpoll_media)

# Where a JPEG's data ends early, stb before 2.28 shifts a zero by more than its width.
file(READ ${PROJECT_BINARY_DIR}/deps/stb/stb/stb_image.h stb_source)
string(REPLACE "(24 - j->code_bits)" "((24 - j->code_bits) % 32)" stb_source "${stb_source}")
file(GENERATE OUTPUT mended/stb_image.h CONTENT "${stb_source}")
target_include_directories(redpoll_media PRIVATE ${CMAKE_CURRENT_BINARY_DIR})

# Arguments and reports need no speed, and CLI11 and the JSON library take long to optimise.
file(GLOB command_sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.cpp)
list(REMOVE_ITEM command_sources ${media_sources})
add_executable(redpoll_cli ${command_sources})
target_compile_options(redpoll_cli PRIVATE -O0)
target_link_libraries(redpoll_cli PRIVATE redpoll_media deps::cli11 deps::json)
redpoll_group_by_folder(redpoll_cli)
set_target_properties(redpoll_cli PROPERTIES OUTPUT_NAME redpoll)
# On a damaged JPEG, stb's arithmetic on pixels can overflow.
set_source_files_properties(stb.cpp PROPERTIES COMPILE_OPTIONS "-w;-fwrapv")

if(SKBUILD)
  install(TARGETS redpoll_cli DESTINATION ${SKBUILD_SCRIPTS_DIR} COMPONENT python)
else()
  install(TARGETS redpoll_cli)
endif()
