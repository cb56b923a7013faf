# Links ${program} with a stand-in under the vendor's own soname, so that dlopen finds it loaded.
function(link_stand_in source library)
  if(NOT TARGET stand_in_${source})
    add_library(stand_in_${source} SHARED ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/${source}.c)
    set_target_properties(stand_in_${source} PROPERTIES OUTPUT_NAME ${library} SOVERSION 1
                          LIBRARY_OUTPUT_DIRECTORY stand_ins)
    target_compile_options(stand_in_${source} PRIVATE -Wno-missing-prototypes)
    target_include_directories(stand_in_${source} PUBLIC ${CMAKE_CURRENT_FUNCTION_LIST_DIR})
    target_link_libraries(stand_in_${source} PRIVATE m Threads::Threads)
  endif()
  target_link_libraries(${program} PRIVATE stand_in_${source})
endfunction()
