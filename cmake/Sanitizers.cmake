# The builds of `make test-sanitize` and `make fuzz`.
if(REDPOLL_SANITIZE STREQUAL "address")
  # The runtime is a shared library so that Python can load it too.
  execute_process(COMMAND ${CMAKE_CXX_COMPILER} -print-runtime-dir OUTPUT_VARIABLE runtime_folder
                  OUTPUT_STRIP_TRAILING_WHITESPACE)
  set(sanitizers -fsanitize=address,undefined -fno-sanitize=vptr,function -fno-sanitize-recover=all)
  add_compile_options(${sanitizers} -fsanitize=fuzzer-no-link)
  add_compile_definitions(REDPOLL_POISON _GLIBCXX_ASSERTIONS)
  add_link_options(${sanitizers} -shared-libsan -Wl,-rpath,${runtime_folder})
elseif(REDPOLL_SANITIZE STREQUAL "thread")
  add_compile_options(-fsanitize=thread)
  add_link_options(-fsanitize=thread)
elseif(REDPOLL_SANITIZE)
  message(FATAL_ERROR "REDPOLL_SANITIZE is '${REDPOLL_SANITIZE}', but must be address or thread")
endif()

if(REDPOLL_SANITIZE)
  # Unrolled tiles take minutes to instrument, most of it for checks on the temporaries that hold vectors. Their
  # branches tell a fuzzer nothing.
  set(sanitized_kernel_options -O1 "SHELL:-mllvm -pragma-unroll-threshold=0" -Wno-pass-failed
      -fno-sanitize=fuzzer-no-link,null,alignment,object-size,pointer-overflow)
  if(REDPOLL_SANITIZE STREQUAL "address")
    list(APPEND sanitized_kernel_options -fno-sanitize-address-use-after-scope)
  endif()
endif()
