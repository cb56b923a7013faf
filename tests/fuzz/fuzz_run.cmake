target_sources(${program} PRIVATE tests/c/helpers/answers.c)
target_include_directories(${program} PRIVATE tests/c)
