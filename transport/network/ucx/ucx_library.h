// UCX, loaded when it is first needed.
#pragma once

#include <ucp/api/ucp.h>

#include <string>
#include <string_view>
#include <vector>

#include "support/shared_library.h"

namespace weft::network {

// UCX's functions. Its ABI is stable, so the headers need not be those of the version that is loaded.
class Ucx {
  SharedLibrary library_;

 public:
  // Loads it on first use, leaving the application's signal handlers as they were.
  static const Ucx& get();

  bool at_least(unsigned minor) const { return major_ > 1 || minor_ >= minor; }
  std::string version() const;
  // 1.13 fails an assertion when an RDMA endpoint that has had no answer times out or is closed.
  bool can_give_up_connecting() const { return at_least(14); }

// NOLINTNEXTLINE(bugprone-macro-parentheses): it declares the name
#define WEFT_UCX_FUNCTION(name) decltype(&::name) name = WEFT_REQUIRE_SYMBOL(library_, name)
  WEFT_UCX_FUNCTION(ucp_am_recv_data_nbx);
  WEFT_UCX_FUNCTION(ucp_am_send_nbx);
  WEFT_UCX_FUNCTION(ucp_config_modify);
  WEFT_UCX_FUNCTION(ucp_config_read);
  WEFT_UCX_FUNCTION(ucp_config_release);
  WEFT_UCX_FUNCTION(ucp_context_query);
  WEFT_UCX_FUNCTION(ucp_ep_close_nbx);
  WEFT_UCX_FUNCTION(ucp_ep_create);
  WEFT_UCX_FUNCTION(ucp_get_version);
  WEFT_UCX_FUNCTION(ucp_init_version);
  WEFT_UCX_FUNCTION(ucp_mem_map);
  WEFT_UCX_FUNCTION(ucp_mem_unmap);
  WEFT_UCX_FUNCTION(ucp_request_cancel);
  WEFT_UCX_FUNCTION(ucp_request_check_status);
  WEFT_UCX_FUNCTION(ucp_request_free);
  WEFT_UCX_FUNCTION(ucp_tag_recv_nbx);
  WEFT_UCX_FUNCTION(ucp_tag_send_nbx);
  WEFT_UCX_FUNCTION(ucp_worker_arm);
  WEFT_UCX_FUNCTION(ucp_worker_create);
  WEFT_UCX_FUNCTION(ucp_worker_destroy);
  WEFT_UCX_FUNCTION(ucp_worker_flush_nbx);
  WEFT_UCX_FUNCTION(ucp_worker_get_efd);
  WEFT_UCX_FUNCTION(ucp_worker_progress);
  WEFT_UCX_FUNCTION(ucp_worker_query);
  WEFT_UCX_FUNCTION(ucp_worker_release_address);
  WEFT_UCX_FUNCTION(ucp_worker_set_am_recv_handler);
  WEFT_UCX_FUNCTION(ucs_status_string);
#undef WEFT_UCX_FUNCTION

 private:
  Ucx();

  unsigned major_ = 0;
  unsigned minor_ = 0;
  unsigned patch_ = 0;
};

// UCX logs to standard output, which is the application's. Unless the user has set up UCX's log, its lines go
// to standard error; and while one of these exists, its thread's lines go into it, to explain a failure.
class UcxLog {
 public:
  UcxLog();
  UcxLog(const UcxLog&) = delete;
  UcxLog& operator=(const UcxLog&) = delete;
  ~UcxLog();

  // Throws "cannot <action>: <status> (<lines>)" unless the status is UCS_OK.
  void check(ucs_status_t status, std::string_view action) const;

  std::vector<std::string> lines;

 private:
  UcxLog* outer_;
};

}  // namespace weft::network
