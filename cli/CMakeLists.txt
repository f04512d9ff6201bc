# What makes a model's inputs: above all the readers of arrays, images and sounds, which a fuzzer uses too.
set(media_sources feeds.cpp image.cpp media.cpp npy.cpp npy_strings.cpp resize.cpp shared_library.cpp sound.cpp zip.cpp)
add_library(redpoll_media STATIC ${media_sources})
target_include_directories(redpoll_media INTERFACE ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(redpoll_media PUBLIC redpoll_engine PRIVATE ZLIB::ZLIB)
redpoll_group_by_folder(redpoll_media)

# Arguments and reports need no speed, and CLI11 and the JSON library take long to optimise.
file(GLOB command_sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.cpp)
list(REMOVE_ITEM command_sources ${media_sources} main.cpp)
add_library(redpoll_command STATIC ${command_sources})
target_compile_options(redpoll_command PRIVATE -O0)
target_link_libraries(redpoll_command PUBLIC redpoll_media PRIVATE deps::cli11 deps::json)
redpoll_group_by_folder(redpoll_command)

add_executable(redpoll_cli main.cpp)
target_link_libraries(redpoll_cli PRIVATE redpoll_command)
set_target_properties(redpoll_cli PROPERTIES OUTPUT_NAME redpoll)
install(TARGETS redpoll_cli)
