# libneuralnetworks.so holds its own copy of the parts of the engine that it uses, and exports NNAPI alone.
file(GLOB_RECURSE nnapi_sources CONFIGURE_DEPENDS *.cpp)
add_library(neuralnetworks SHARED ${nnapi_sources})
add_library(Redpoll::neuralnetworks ALIAS neuralnetworks)
target_include_directories(neuralnetworks PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_link_libraries(neuralnetworks PRIVATE redpoll_engine)
target_link_options(neuralnetworks PRIVATE -Wl,--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map
                    $<$<NOT:$<BOOL:${REDPOLL_SANITIZE}>>:-Wl,--no-undefined>)
redpoll_group_by_folder(neuralnetworks)
target_compile_definitions(neuralnetworks PRIVATE REDPOLL_VERSION="${PROJECT_VERSION}")
