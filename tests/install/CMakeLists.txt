if(NOT WEFT_SANITIZE)
  add_test(NAME Install.MovedPrefixServesTheExamples
           COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check.sh ${PROJECT_BINARY_DIR} ${PROJECT_SOURCE_DIR}/examples)
  set_tests_properties(Install.MovedPrefixServesTheExamples PROPERTIES
                       ENVIRONMENT "CC=${CMAKE_C_COMPILER};CXX=${CMAKE_CXX_COMPILER};CMAKE_GENERATOR=${CMAKE_GENERATOR};${weft_test_environment}"
                       TIMEOUT 300)
endif()
