#include "group.h"

#include <c10/util/ScopeExit.h>

#include <cmath>
#include <cstdlib>
#include <cstring>

#include "exit_on_failure.h"
#include "polling.h"
#include "store_bootstrap.h"

namespace weft::pytorch {
namespace {

// PyTorch always passes a timeout. Where that is only its default, WEFT_TIMEOUT is the user's word.
double timeout_seconds(std::chrono::milliseconds timeout) {
  const bool leave_to_weft = timeout == kBackendDefaultTimeout && std::getenv("WEFT_TIMEOUT") != nullptr;
  return leave_to_weft ? 0 : std::chrono::duration<double>(timeout).count();
}

// Of what timeout_seconds or set_timeout gives to Weft, which has checked the variable.
std::chrono::milliseconds limit_of(double seconds) {
  constexpr double kUsual = 600;
  constexpr double kLongest = 1e9;
  if (const char* const given = std::getenv("WEFT_TIMEOUT"); seconds == 0 && given != nullptr)
    seconds = std::strtod(given, nullptr);
  return std::chrono::milliseconds(std::llround(1000 * std::min(seconds > 0 ? seconds : kUsual, kLongest)));
}

}  // namespace

Group::Group(c10d::Store* store, int rank, int size, const Options& options, const std::string& name)
    : timeout_name_(options.global_ranks_in_group.empty() ? "init_process_group's timeout"
                                                          : "the timeout that this group is made with"),
      global_ranks_(options.global_ranks_in_group.begin(), options.global_ranks_in_group.end()) {
  weft_options given{.struct_size = sizeof given,
                     .name = name.c_str(),
                     .timeout_seconds = timeout_seconds(options.timeout),
                     .reproducible = options.reproducible,
                     .max_blocks = options.max_blocks,
                     .algorithm = options.algorithm.empty() ? nullptr : options.algorithm.c_str(),
                     .rank = rank,
                     .size = size,
                     .failure_handler = exit_with_verdict,
                     .hold_streams = options.hold_streams,
                     .global_ranks = std::ssize(global_ranks_) == size ? global_ranks_.data() : nullptr,
                     .timeout_name = timeout_name_,
                     .check_nan = options.check_nan};
  std::optional<StoreBootstrap> bootstrap;
  if (store != nullptr) bootstrap.emplace(*store).attach_to(given);
  weft_comm* comm = nullptr;
  const weft_status status = weft_init(&given, &comm);
  if (bootstrap) bootstrap->rethrow();
  check(status);
  adopt(comm);
  timeout_ = limit_of(given.timeout_seconds);
  if (bootstrap) key_prefix_ = bootstrap->prefix();
}

// Its keys need no prefix, since it gets a new store.
std::shared_ptr<Group> Group::restore() {
  const auto whole = std::make_shared<Group>();
  weft_comm* made = nullptr;
  check(weft_restore(comm().get(), &made));
  whole->adopt(made);
  whole->timeout_name_ = timeout_name_;
  whole->timeout_ = timeout();
  return whole;
}

void Group::adopt(weft_comm* comm) {
  comm_.reset(comm, weft_destroy);
  held_ = comm_;
  has_ranks_ = true;
}

std::shared_ptr<weft_comm> Group::comm_if_open() const {
  const std::scoped_lock lock(mutex_);
  return comm_;
}

std::shared_ptr<weft_comm> Group::comm() const {
  std::shared_ptr<weft_comm> comm = comm_if_open();
  TORCH_CHECK_WITH(DistBackendError, comm,
                   has_ranks_ ? "this process group has been destroyed"
                              : "this process group has no ranks until it is reconfigured");
  return comm;
}

// DistBackendError.culprit is read from it: PyTorch passes only an error's text on to Python.
std::string Group::sentence_on_culprit(int culprit) const {
  return culprit < 0 ? "" : c10::str(". The culprit is global rank ", global_rank(culprit));
}

std::exception_ptr Group::last_error(weft_status status, const Call* started) const {
  std::string message = weft_last_error();
  // It begins with a C function, which the program has not called. The traceback shows its own call.
  if (message.starts_with("weft_")) message.erase(0, message.find(": ") + 2);
  if (started != nullptr) {
    const size_t name = started->has_timeout() ? message.find(timeout_name_) : std::string::npos;
    if (name != std::string::npos)
      message.replace(name, std::strlen(timeout_name_), "this call's own timeout");
    if (message.find(started->label()) == std::string::npos)
      message += c10::str(". This is the ", started->title(), " ", started->label());
  }
  if (status != WEFT_ERROR_INVALID_ARGUMENT) message += sentence_on_culprit(weft_last_culprit());
  const c10::SourceLocation here{__func__, __FILE__, __LINE__};
  if (status == WEFT_ERROR_INVALID_ARGUMENT) return std::make_exception_ptr(c10::ValueError(here, message));
  return std::make_exception_ptr(c10::DistBackendError(here, message));
}

void Group::check(weft_status status, const Call* started) {
  if (status == WEFT_OK) return;
  if (status != WEFT_ERROR_INVALID_ARGUMENT) has_reported_ = true;
  std::rethrow_exception(last_error(status, started));
}

void Group::wait(weft_request* request, const Call& started) {
  const std::shared_ptr<weft_comm> held = hold();
  while (!held && !weft_test_for(request, 0)) std::this_thread::sleep_for(kPollingPeriod);
  check(weft_wait(request), &started);
}

void Group::give_up_waiting(const char* title, const char* label, std::chrono::milliseconds timeout) const {
  explain_wait(c10::str(title, " has reached its timeout of ", timeout.count(), " ms, and is still pending"),
               label);
}

void Group::explain_wait(std::string message, const char* label, int suspect) const {
  const std::shared_ptr<weft_comm> comm = comm_if_open();
  if (comm && weft_explain_wait(comm.get()) == WEFT_ERROR_TIMEOUT) {
    const std::string_view found = weft_last_error();
    message += found.substr(found.find(':'));  // after the function's name
    if (weft_last_culprit() >= 0) suspect = weft_last_culprit();
  }
  if (message.find(label) == std::string::npos) message += c10::str(". It is the one ", label);
  C10_THROW_ERROR(DistBackendError, message + sentence_on_culprit(suspect));
}

std::exception_ptr Group::failure() const {
  const std::shared_ptr<weft_comm> comm = comm_if_open();
  const weft_status status = comm ? weft_comm_error(comm.get()) : WEFT_OK;
  return status == WEFT_OK ? nullptr : last_error(status);
}

void Group::throw_if_failed() {
  if (const std::shared_ptr<weft_comm> comm = comm_if_open()) check(weft_comm_error(comm.get()));
}

c10d::ErrorType Group::error_type() const {
  const std::shared_ptr<weft_comm> comm = comm_if_open();
  switch (comm ? weft_comm_error(comm.get()) : WEFT_OK) {
    case WEFT_OK: return c10d::ErrorType::SUCCESS;
    case WEFT_ERROR_TIMEOUT: return c10d::ErrorType::TIMEOUT;
    case WEFT_ERROR_PEER_LOST: return c10d::ErrorType::REMOTE_ERROR;
    default: return c10d::ErrorType::COMM_ERROR;
  }
}

void Group::set_timeout(std::chrono::milliseconds timeout) {
  const std::scoped_lock lock(timeout_mutex_);
  const double seconds = timeout.count() == 0 ? HUGE_VAL : std::chrono::duration<double>(timeout).count();
  if (const std::shared_ptr<weft_comm> comm = comm_if_open()) check(weft_set_timeout(comm.get(), seconds));
  timeout_seconds_ = seconds;
  timeout_ = limit_of(seconds);
}

void Group::with_timeout(std::chrono::milliseconds timeout, c10::function_ref<void()> issue) {
  const std::scoped_lock lock(timeout_mutex_);
  if (timeout.count() <= 0) return issue();
  const std::shared_ptr<weft_comm> held = comm();
  check(weft_set_timeout(held.get(), std::chrono::duration<double>(timeout).count()));
  const auto restore = c10::make_scope_exit([&] { weft_set_timeout(held.get(), timeout_seconds_); });
  issue();
}

void Group::abort() {
  has_reported_ = true;
  if (const std::shared_ptr<weft_comm> comm = comm_if_open()) check(weft_abort(comm.get()));
}

void Group::close() {
  std::shared_ptr<weft_comm> last;  // destroyed after the lock is released
  const std::scoped_lock lock(mutex_);
  last.swap(comm_);
}

}  // namespace weft::pytorch
