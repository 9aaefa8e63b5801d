# compile_by_folder(targets...) compiles the sources of each folder as one translation unit. Most of
# the time for a small source goes into torch's headers and templates, which a folder's sources
# then share. Their file-local names must therefore differ. clang-tidy still reads each source
# alone, so none can rely on its neighbours' includes.
#
# A unit's object file is named after its folder, which is how tools/layers.py finds its layer.
function(compile_by_folder)
  foreach(target IN LISTS ARGN)
    set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
    get_target_property(sources ${target} SOURCES)
    foreach(source IN LISTS sources)
      cmake_path(ABSOLUTE_PATH source NORMALIZE)
      cmake_path(IS_PREFIX PROJECT_BINARY_DIR ${source} is_generated)
      if(NOT is_generated)
        cmake_path(GET source PARENT_PATH folder)
        cmake_path(RELATIVE_PATH folder BASE_DIRECTORY ${PROJECT_SOURCE_DIR})
        string(REPLACE / . group ${folder})
        set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${group})
      endif()
    endforeach()
  endforeach()
endfunction()
