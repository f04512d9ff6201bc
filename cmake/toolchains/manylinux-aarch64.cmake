set(CMAKE_SYSTEM_PROCESSOR aarch64)
set(conda_system linux-aarch64)
include(${CMAKE_CURRENT_LIST_DIR}/manylinux.cmake)
