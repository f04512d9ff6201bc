set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR x86_64)
set(zig_target x86_64-linux-musl)
include(${CMAKE_CURRENT_LIST_DIR}/zig.cmake)

# Zig would give the tests' threads 8 MiB of stack. This is musl's own default, which other programs have.
set(CMAKE_EXE_LINKER_FLAGS_INIT -Wl,-z,stack-size=131072)
