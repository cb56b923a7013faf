# The test runs itself again as each rank.
string(JOIN " " emulator ${CMAKE_CROSSCOMPILING_EMULATOR})
target_compile_definitions(${program} PRIVATE EMULATOR="${emulator}")
