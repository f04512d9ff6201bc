# What makes a model's inputs: above all the readers of arrays, images and sounds, which a fuzzer uses too.
set(media_sources feeds.cpp image.cpp media.cpp npy.cpp npy_strings.cpp resize.cpp shared_library.cpp sound.cpp zip.cpp)
add_library(redpoll_media STATIC ${media_sources})
target_include_directories(redpoll_media INTERFACE ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(redpoll_media PUBLIC redpoll_engine PRIVATE ZLIB::ZLIB ${CMAKE_DL_LIBS})
redpoll_group_by_folder(redpoll_media)

# Arguments and reports need no speed, and CLI11 and the JSON library take long to optimise.
file(GLOB command_sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.cpp)
list(REMOVE_ITEM command_sources ${media_sources})
add_executable(redpoll_cli ${command_sources})
target_compile_options(redpoll_cli PRIVATE -O0)
target_link_libraries(redpoll_cli PRIVATE redpoll_media deps::cli11 deps::json)
redpoll_group_by_folder(redpoll_cli)
set_target_properties(redpoll_cli PROPERTIES OUTPUT_NAME redpoll)

if(SKBUILD)
  install(TARGETS redpoll_cli DESTINATION ${SKBUILD_SCRIPTS_DIR} COMPONENT python)
else()
  install(TARGETS redpoll_cli)
endif()
