# conda-forge's g++ for `conda_system`, with the headers and libraries of glibc 2.17.
include(${CMAKE_CURRENT_LIST_DIR}/port.cmake)
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_C_COMPILER ${tools}/manylinux/bin/${CMAKE_SYSTEM_PROCESSOR}-conda-linux-gnu-gcc)
set(CMAKE_CXX_COMPILER ${tools}/manylinux/bin/${CMAKE_SYSTEM_PROCESSOR}-conda-linux-gnu-g++)
set(ZLIB_LIBRARY ${tools}/zlib-${conda_system}/lib/libz.a)
set(ZLIB_INCLUDE_DIR ${tools}/zlib-${conda_system}/include)

# The unwinder must be the system's own, since glibc ends threads with it. Its arithmetic helpers may be too old.
redpoll_link_flags("-static-libstdc++ -Wl,--exclude-libs,libstdc++.a")
set(CMAKE_CXX_STANDARD_LIBRARIES -lgcc)
