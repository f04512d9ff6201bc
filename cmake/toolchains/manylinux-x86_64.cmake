set(CMAKE_SYSTEM_PROCESSOR x86_64)
set(conda_system linux-64)
include(${CMAKE_CURRENT_LIST_DIR}/manylinux.cmake)
