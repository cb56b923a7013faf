# Run as a script. Writes OUTPUT, a C file that names this build of the sources under ROOT, so that
# the cache never gives one build's bytes to another. TOOLS tells compilers and CPUs apart.
file(GLOB_RECURSE sources ${ROOT}/src/*.c ${ROOT}/src/*.h)
set(hashes "${TOOLS}")
foreach(source ${sources})
  file(SHA256 ${source} hash)
  string(APPEND hashes ${hash})
endforeach()
string(SHA256 id "${hashes}")
string(SUBSTRING ${id} 0 16 id)
file(WRITE ${OUTPUT} "#include \"store/cache.h\"\n\nconst uint64_t ws_source_id = 0x${id}U;\n")
