# Zig's clang, which brings the C and C++ libraries of `zig_target`.
include(${CMAKE_CURRENT_LIST_DIR}/port.cmake)
set(zig ${tools}/zig/ziglang/zig)
set(CMAKE_C_COMPILER ${zig} cc -target ${zig_target})
set(CMAKE_CXX_COMPILER ${zig} c++ -target ${zig_target})
foreach(language C CXX)
  set(CMAKE_${language}_FLAGS_INIT "-g0 -fno-sanitize=undefined")  # Zig turns both on by itself.
  set(CMAKE_${language}_ARCHIVE_CREATE "${zig} ar qcs <TARGET> <OBJECTS>")
  set(CMAKE_${language}_ARCHIVE_FINISH "")
endforeach()
set(CMAKE_DISABLE_PRECOMPILE_HEADERS ON)

# Zig builds those libraries for each level of optimisation that it meets.
set(CMAKE_TRY_COMPILE_CONFIGURATION Release)
