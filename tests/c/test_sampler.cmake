include(tests/stand_ins/link.cmake)
link_stand_in(nvml nvidia-ml)
