# The libraries and headers, and what find_package and pkg-config need to find them. The result can be moved.
include(CMakePackageConfigHelpers)

set(libraries redpoll)
if(NOT REDPOLL_HOLDS_RUNTIME)
  list(APPEND libraries redpoll_static redpoll_engine)
endif()
if(TARGET neuralnetworks)
  list(APPEND libraries neuralnetworks)
endif()
install(TARGETS ${libraries} EXPORT Redpoll INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY include/ TYPE INCLUDE)
# No linker or loader looks here, so it stands in for the real library only when it is asked to.
install(TARGETS redpoll_onnxruntime DESTINATION ${CMAKE_INSTALL_LIBDIR}/redpoll/onnxruntime)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/Redpoll)
install(EXPORT Redpoll NAMESPACE Redpoll:: FILE RedpollTargets.cmake DESTINATION ${package_folder})
write_basic_package_version_file(${PROJECT_BINARY_DIR}/RedpollConfigVersion.cmake COMPATIBILITY SameMinorVersion)
install(FILES cmake/RedpollConfig.cmake ${PROJECT_BINARY_DIR}/RedpollConfigVersion.cmake DESTINATION ${package_folder})

file(RELATIVE_PATH headers_from_libraries ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(cmake/redpoll.pc.in redpoll.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/redpoll.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
