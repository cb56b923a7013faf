foreach(function malloc calloc realloc strdup pthread_create)
  target_link_options(${program} PRIVATE LINKER:--wrap=${function})
endforeach()
