weft_module(transport
  SOURCES memory/domain.cc memory/host_window.cc shm/lifeline.cc shm/host_domain.cc shm/shared_links.cc
  USES weft_support)

# Only its headers: UCX itself is loaded when a job spans hosts.
pkg_check_modules(ucx QUIET ucx>=1.13)
if(ucx_FOUND)
  target_sources(weft_transport PRIVATE
    network/credit_link.cc network/descriptors.cc network/devices.cc network/ip_address.cc network/locked_memory.cc
    network/net_address.cc network/route_choice.cc
    network/ucx/connection.cc network/ucx/local_endpoint.cc network/ucx/message_pool.cc network/ucx/nic_worker.cc
    network/ucx/peer.cc network/ucx/ucx_context.cc network/ucx/ucx_gpu_links.cc network/ucx/ucx_library.cc
    network/ucx/ucx_links.cc network/ucx/worker.cc)
  target_include_directories(weft_transport SYSTEM PRIVATE ${ucx_INCLUDE_DIRS})
  target_link_libraries(weft_transport PRIVATE weft_topology)
  set_source_files_properties(network/ucx/ucx_library.cc PROPERTIES
                              COMPILE_DEFINITIONS WEFT_UCX_LIBRARY="${ucx_LIBDIR}/libucp.so.0")
else()
  message(WARNING "No ucx.pc (1.13 or later) on PKG_CONFIG_PATH: this build will run jobs on one host only")
  target_sources(weft_transport PRIVATE network/without_ucx.cc)
endif()

if(WEFT_HAS_CUDA)
  target_sources(weft_transport PRIVATE
    memory/cuda_calls.cc memory/device_window.cc memory/registered_window.cc memory/virtual_memory.cc
    nccl/library.cc)
  target_include_directories(weft_transport SYSTEM PUBLIC ${CUDAToolkit_INCLUDE_DIRS})
  # A program or library may name another runtime than the static one, in its property WEFT_CUDART.
  set(chosen $<TARGET_PROPERTY:WEFT_CUDART>)
  target_link_libraries(weft_transport INTERFACE $<IF:$<BOOL:${chosen}>,${chosen},CUDA::cudart_static>)
endif()
