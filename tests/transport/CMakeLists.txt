add_library(weft_test_ranks STATIC rank.cc)
target_link_libraries(weft_test_ranks PUBLIC weft_test_harness weft_transport)
add_executable(link_peer link_peer.cc)
target_link_libraries(link_peer PRIVATE weft_test_ranks)

weft_test(link_test THREADS SOURCES in_place_test.cc link_test.cc shared_endpoint_test.cc USES weft_test_ranks)
add_dependencies(link_test link_peer)

# ThreadSanitizer cannot see the spin locks between UCX's own thread and ours.
if(NOT ucx_FOUND OR WEFT_SANITIZE STREQUAL thread)
  target_compile_definitions(link_test PRIVATE [[WEFT_NETWORK_KINDS="network","threads"]])
  return()
endif()
target_compile_definitions(link_test PRIVATE [[WEFT_NETWORK_KINDS="network","threads","ucx"]])

weft_test(network_test
  SOURCES cluster_test.cc network_test.cc routes_test.cc settings_test.cc soft_roce_test.cc strangers_test.cc
  USES weft_test_ranks)
add_dependencies(network_test link_peer)
