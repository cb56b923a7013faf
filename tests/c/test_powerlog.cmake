target_compile_definitions(${program} PRIVATE
                           SAMPLE_LOGS="${PROJECT_SOURCE_DIR}/tests/fuzz/seeds/powerlog")
