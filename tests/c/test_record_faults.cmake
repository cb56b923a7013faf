foreach(function malloc calloc realloc aligned_alloc strdup mmap64 pthread_create write)
  target_link_options(${program} PRIVATE LINKER:--wrap=${function})
endforeach()
