# The files of a folder are compiled as one, unless -DCMAKE_UNITY_BUILD=OFF is given. Most of a file's time goes into
# the same templates as its neighbours', so a first build takes half as long. In return, private names are unique within
# a folder. This comes after the dependencies, which are not written for it.
if(NOT DEFINED CMAKE_UNITY_BUILD)
  set(CMAKE_UNITY_BUILD ON)
endif()

function(redpoll_group_by_folder target)
  set(files_per_group 24)
  get_target_property(sources ${target} SOURCES)
  list(FILTER sources INCLUDE REGEX "\\.cpp$")
  foreach(source ${sources})
    cmake_path(ABSOLUTE_PATH source)
    cmake_path(GET source PARENT_PATH folder)
    cmake_path(RELATIVE_PATH folder BASE_DIRECTORY ${PROJECT_SOURCE_DIR})
    string(MAKE_C_IDENTIFIER ${folder} group)
    list(LENGTH files_of_${group} earlier)
    list(APPEND files_of_${group} ${source})
    math(EXPR part "${earlier} / ${files_per_group}")
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${group}_${part})
  endforeach()
  set_target_properties(${target} PROPERTIES UNITY_BUILD_MODE GROUP)
endfunction()
