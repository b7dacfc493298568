weft_module(transport
  SOURCES host_window.cc lifeline.cc local_group.cc shared_links.cc
  USES weft_support)

# Only its headers: UCX itself is loaded when a job spans hosts.
pkg_check_modules(ucx QUIET ucx>=1.13)
if(ucx_FOUND)
  target_sources(weft_transport PRIVATE
    network/card.cc network/connection.cc network/descriptors.cc network/devices.cc network/ip_address.cc
    network/lane.cc network/locked_memory.cc network/message_pool.cc network/credit_link.cc network/peer.cc
    network/route_choice.cc network/station.cc network/ucx_context.cc network/ucx_library.cc
    network/ucx_gpu_links.cc network/ucx_links.cc network/worker.cc)
  target_include_directories(weft_transport SYSTEM PRIVATE ${ucx_INCLUDE_DIRS})
  target_link_libraries(weft_transport PRIVATE weft_topology)
  set_source_files_properties(network/ucx_library.cc PROPERTIES
                              COMPILE_DEFINITIONS WEFT_UCX_LIBRARY="${ucx_LIBDIR}/libucp.so.0")
else()
  message(WARNING "No ucx.pc (1.13 or later) on PKG_CONFIG_PATH: this build will run jobs on one host only")
  target_sources(weft_transport PRIVATE network/without_ucx.cc)
endif()

if(WEFT_HAS_CUDA)
  target_sources(weft_transport PRIVATE cuda_calls.cc device_window.cc nccl_library.cc registered_window.cc)
  target_link_libraries(weft_transport PUBLIC CUDA::cudart_static)
endif()
