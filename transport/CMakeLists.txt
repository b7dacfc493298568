pkg_check_modules(isal REQUIRED IMPORTED_TARGET libisal)
pkg_check_modules(sodium REQUIRED IMPORTED_TARGET libsodium)

weft_module(transport
  SOURCES
    memory/domain.cc memory/host_window.cc shm/lifeline.cc shm/host_domain.cc shm/shared_links.cc
    network/credit_link.cc network/lent_buffers.cc network/local_endpoint.cc network/network_links.cc network/peer.cc
    network/peer_routes.cc network/remote_rank.cc network/route_reports.cc
    network/messages/crc32c.cc network/messages/message.cc network/messages/message_pool.cc
    network/routes/devices.cc network/routes/ip_address.cc network/routes/net_address.cc network/routes/routes.cc
    network/tcp/handshake.cc network/tcp/io_threads.cc network/tcp/message_stream.cc network/tcp/private_socket.cc
    network/tcp/listener.cc network/tcp/sockets.cc network/tcp/tcp_path.cc
  USES weft_support
  PRIVATE_USES weft_topology PkgConfig::isal PkgConfig::sodium)

# Only its headers: UCX itself is loaded when a job spans hosts that have RDMA devices.
pkg_check_modules(ucx QUIET ucx>=1.13)
if(ucx_FOUND)
  target_sources(weft_transport PRIVATE
    network/ucx/locked_memory.cc network/ucx/nic_worker.cc network/ucx/ucx_context.cc network/ucx/ucx_gpu_links.cc
    network/ucx/ucx_library.cc network/ucx/ucx_nics.cc network/ucx/worker.cc)
  target_include_directories(weft_transport SYSTEM PRIVATE ${ucx_INCLUDE_DIRS})
  set_source_files_properties(network/ucx/ucx_library.cc PROPERTIES
                              COMPILE_DEFINITIONS WEFT_UCX_LIBRARY="${ucx_LIBDIR}/libucp.so.0")
else()
  message(WARNING "No ucx.pc (1.13 or later) on PKG_CONFIG_PATH: this build will not use RDMA")
  target_sources(weft_transport PRIVATE network/ucx/without_ucx.cc)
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
