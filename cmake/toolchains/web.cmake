# conda-forge's Emscripten. It needs the variables that ports.mk exports.
include(${CMAKE_CURRENT_LIST_DIR}/port.cmake)
include(${tools}/emscripten/lib/emscripten-4.0.9/cmake/Modules/Platform/Emscripten.cmake)
set(CMAKE_CROSSCOMPILING_EMULATOR ${tools}/emscripten/bin/node)
foreach(language C CXX)
  set(CMAKE_${language}_FLAGS_INIT "-pthread -msimd128 -fwasm-exceptions")
endforeach()
