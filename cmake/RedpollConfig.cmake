# Defines Redpoll::redpoll, the shared library, and Redpoll::redpoll_static.
include(CMakeFindDependencyMacro)
find_dependency(Threads)
include(${CMAKE_CURRENT_LIST_DIR}/RedpollTargets.cmake)
