# The two modules, and all of the package and the demo that is not TypeScript. site/redpoll is the package.
set(site ${PROJECT_BINARY_DIR}/site)
file(MAKE_DIRECTORY ${site}/redpoll ${site}/demo)

list(FILTER c_functions EXCLUDE REGEX "language_model|sequence|operator|device|shapes_add|_context$|_mmap$|model_load$")
list(APPEND c_functions malloc free redpoll_web_is_sequence redpoll_web_is_optional redpoll_web_extent_name)
list(TRANSFORM c_functions PREPEND _)
list(JOIN c_functions , exported)

foreach(kernels simd relaxed)
  set(module redpoll_web_${kernels})
  add_executable(${module} binding.cpp)
  set_target_properties(${module} PROPERTIES OUTPUT_NAME engine-${kernels} RUNTIME_OUTPUT_DIRECTORY ${site}/redpoll)
  target_link_libraries(${module} PRIVATE redpoll_engine redpoll_kernels_wasm_${kernels})
  target_link_options(${module} PRIVATE
    --no-entry -sEXPORT_ES6 -sENVIRONMENT=web,worker,node -sFILESYSTEM=0 -sDYNAMIC_EXECUTION=0
    -sEXPORTED_FUNCTIONS=${exported} -sEXPORTED_RUNTIME_METHODS=wasmMemory -sPTHREAD_POOL_SIZE=Module.threads-1)
endforeach()

configure_file(redpoll/package.json.in ${site}/redpoll/package.json)
foreach(file ../LICENSE redpoll/README.md)
  configure_file(${file} ${site}/redpoll/ COPYONLY)
endforeach()
foreach(file demo/index.html demo/style.css ../examples/digits/digits.onnx)
  configure_file(${file} ${site}/demo/ COPYONLY)
endforeach()
