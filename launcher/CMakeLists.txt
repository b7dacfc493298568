pkg_check_modules(crypto REQUIRED IMPORTED_TARGET libcrypto)
weft_module(launcher
  SOURCES
    headroom.cc job_directory.cc process_state.cc spawn.cc
    agent/agent.cc agent/free_agent.cc agent/nic_watch.cc agent/usage_history.cc agent/watched_rank.cc
    agent/xid_watch.cc
    coordinator/coordinator.cc coordinator/exchanges.cc coordinator/judge.cc coordinator/outages.cc
    coordinator/attempts.cc coordinator/restores.cc coordinator/shrinks.cc
    run/console.cc run/crew.cc run/hostfile.cc run/hosts.cc run/job.cc run/respawner.cc
    run/starter.cc run/starters.cc
    supervisor/binding.cc supervisor/line_reader.cc supervisor/supervisor.cc
    verdict/diagnosis.cc verdict/lateness.cc verdict/naming.cc verdict/slow_links.cc
    wire/grpc.cc wire/hub.cc wire/job_key.cc wire/line.cc wire/protobuf.cc wire/session.cc
  USES weft_control weft_topology_tools
  PRIVATE_USES weft_proto PkgConfig::crypto)
weft_cold(weft_launcher)
